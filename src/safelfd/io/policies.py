"""A policy as a table."""

import numpy as np

from safelfd.errors import InputError, LocatedError
from safelfd.io.files import PathLike
from safelfd.io.forks import fork_safe
from safelfd.io.tables import InputTable, Source, label_column, read_table, write_table
from safelfd.model.arrays import Ints, first
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy


@fork_safe
def read_policy(source: Source, mdp: MDP) -> Policy:
    """Read a policy.

    Args:
        source: a table's file, a frame or a mapping of columns, with `state, action` and optionally
            `probability, step`. States that the policy cannot reach may be left out, and rows for
            terminal states are ignored.
        mdp: the problem, whose labels the table uses.

    Returns:
        The policy. Columns that were not used are named in an `InputWarning`.

    Raises:
        InputError: naming the file, the row and the remedy.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> sl.read_policy({"state": [0, 1], "action": ["right", "right"]}, mdp).deterministic
        True
    """
    table = read_table(source, ("state", "action"), ("probability", "step"), "the policy")
    table.refuse_stand_ins("probability", ("p", "prob", "weight", "count"), "the action's chance")
    table = table.take(np.flatnonzero(~mdp.terminal[table.indices("state", mdp.states)]))
    state, action = table.indices("state", mdp.states), table.indices("action", mdp.actions)
    step = _steps(table, mdp)
    if "probability" in table:
        chance = table.numbers("probability")
        table.refuse(chance < 0, "probability", "give 0 or more")
        key = (step * mdp.n_states + state) * mdp.n_actions + action
        table.refuse_repeats(key, "state and action")
    else:
        chance = np.ones(len(table))
        table.refuse_repeats(step * mdp.n_states + state, "state (with no probability column)")
    table.note_unused(evidence=False)
    pair, taken = mdp.pair_index(state, action), chance > 0
    if (row := first(taken & (pair < 0))) is not None:
        raise table.error(
            row,
            f"action {mdp.actions[action[row]]!r} is unavailable in state "
            f"{mdp.states[state[row]]!r}: choose an action that has transitions there",
        )
    probabilities = np.zeros(((mdp.horizon or 1) if "step" in table else 1, mdp.n_pairs))
    probabilities[step[taken], pair[taken]] = chance[taken]
    try:
        return Policy(mdp, probabilities)
    except LocatedError as fault:
        if (row := first((state == fault.state) & (step == fault.step))) is not None:
            raise table.error(row, str(fault)) from None
        raise InputError(f"{table.name}: {fault}") from None


@fork_safe
def write_policy(policy: Policy, path: PathLike) -> None:
    """Write a policy, so that `read_policy` gives it back.

    Args:
        policy: what to write.
        path: its suffixes choose the format, such as `.csv`, `.csv.gz`, `.parquet` or `.jsonl`.

    Raises:
        InputError: if the file cannot be written. Any earlier one is then unchanged.

    Examples:
        >>> import safelfd as sl, tempfile
        >>> mdp = sl.random_grid(size=3, features=2, rng=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_policy(sl.Policy.uniform(mdp), f"{folder}/uniform.csv")
        ...     sl.read_policy(f"{folder}/uniform.csv", mdp).action_probabilities(0)["up"]
        0.25
    """
    mdp = policy.mdp
    step, pair = np.nonzero(policy.probabilities)
    columns = {
        "state": label_column(mdp.states, mdp.pair_state[pair]),
        "action": label_column(mdp.actions, mdp.pair_action[pair]),
        "probability": policy.probabilities[step, pair],
    }
    write_table(columns if policy.stationary else {**columns, "step": step}, path)


def _steps(table: InputTable, mdp: MDP) -> Ints:
    if "step" not in table:
        return np.zeros(len(table), dtype=np.int64)
    if mdp.horizon is None:
        raise InputError(
            f"{table.name} has a step column but the problem has no horizon: remove the column, "
            "or set a horizon"
        )
    step = table.integers("step")
    table.refuse((step < 0) | (step >= mdp.horizon), "step", f"count from 0 to {mdp.horizon - 1}")
    return step
