"""Seeded episodes of a policy, all advanced together."""

from collections.abc import Callable, Sequence

import numpy as np

from safelfd.errors import InputError
from safelfd.model.arrays import Bools, Floats, Ints, Label, offsets_of
from safelfd.model.demos import Demos
from safelfd.model.goals import one_task
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.runtime import Seed, resolve_seed

#: Without a limit on steps, an episode is cut where the discount has shrunk to this.
NEGLIGIBLE = 1e-6
#: Where a policy may loop for ever at discount 1, it is cut at this many steps for each state.
_LOOPING = 100


def simulate(
    policy: Policy,
    episodes: int | Sequence[Label],
    steps: int | None = None,
    *,
    failed: bool = False,
    rng: Seed = None,
) -> Demos:
    """Run a policy in its problem. An episode stops when it terminates or at the horizon.

    Args:
        policy: the one to run.
        episodes: how many to run from the start distribution, or a state to start each from.
        steps: the most decisions in an episode.
        failed: label the episodes as failures.
        rng: a seed or generator.

    Returns:
        The episodes, as demonstrations.

    Raises:
        InputError: for no episodes or steps, or a start that is unknown or terminal.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> demos = sl.simulate(sl.Policy.uniform(mdp), 3, steps=10, rng=0)
        >>> len(demos), demos.n_steps
        (3, 30)
    """
    mdp, generator = one_task(policy.mdp), np.random.default_rng(resolve_seed(rng))
    if isinstance(episodes, int | np.integer):
        start = mdp.start * ~mdp.terminal
        state = generator.choice(mdp.n_states, size=max(episodes, 0), p=start / start.sum())
    else:
        state = np.array([mdp.states.position(label, "state") for label in episodes], dtype=int)
        policy = policy.completed()
    if not len(state) or mdp.terminal[state].any() or (steps is not None and steps < 1):
        raise InputError("simulate at least one episode and one step, from states with an action")
    limit = min(mdp.horizon or np.inf, steps or np.inf)
    if limit == np.inf and mdp.discount < 1:
        limit = np.log(NEGLIGIBLE) / np.log(mdp.discount)
    if limit == np.inf and mdp.loops:
        limit = _LOOPING * mdp.n_states
    move = mover(mdp)
    names, episode, step, log = tuple(range(len(state))), np.arange(len(state)), 0, []
    while len(episode) and step < limit:
        if step == 0 or not policy.stationary:
            act = chooser(policy.at(step), mdp.offsets)
        pair = act(state, generator)
        state, ended = move(pair, generator)
        log.append((episode, np.full(len(pair), step), pair, state, ended))
        episode, state, step = episode[~ended], state[~ended], step + 1
    columns = [np.concatenate(column) for column in zip(*log, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    episode, number, pair, state, ended = (column[order] for column in columns)
    return Demos(mdp, episode, number, pair, state, ended, np.full(len(order), failed), names)


def mover(mdp: MDP) -> Callable[[Ints, np.random.Generator], tuple[Ints, Bools]]:
    """A function that draws each pair's next state, and whether the episode ends there."""
    outcomes, ends = mdp.outcomes, mdp.outcome_ends
    choose = chooser(outcomes.probability, offsets_of(outcomes.pair, mdp.n_pairs))

    def move(pair: Ints, generator: np.random.Generator) -> tuple[Ints, Bools]:
        outcome = choose(pair, generator)
        return outcomes.next_state[outcome], ends[outcome]

    return move


def chooser(probability: Floats, offsets: Ints) -> Callable[[Ints, np.random.Generator], Ints]:
    """A function that draws one entry from each of the given groups."""
    cumulative = np.concatenate([[0], np.cumsum(probability)])

    def choose(group: Ints, generator: np.random.Generator) -> Ints:
        low, high = cumulative[offsets[group]], cumulative[offsets[group + 1]]
        point = np.minimum(low + generator.random(len(group)) * (high - low), np.nextafter(high, 0))
        return np.searchsorted(cumulative, point, side="right") - 1

    return choose
