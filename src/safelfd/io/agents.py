"""Between policies and functions of raw observations, in both directions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from safelfd.errors import InputError
from safelfd.io.coding import Coding, LogMapping, positions
from safelfd.io.spaces import structured
from safelfd.io.spelling import label_key
from safelfd.io.trajectories import flattened
from safelfd.model.arrays import ROUNDING, Floats, floats
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.runtime import Seed


class Agent:
    """A policy as a function: `agent(observation)` gives the action to take.

    An observation in a cell where the policy has no action takes that of the nearest cell that has
    one; `outside` counts these, since no bound speaks for them.

    Args:
        policy: the policy to follow.
        mapping: with it, observations and actions are raw, as in the log. Without it they are the
            MDP's labels.
        space: Gymnasium's action space, to get its Dict, Tuple and typed arrays in place of one
            flat array. `record` passes it by itself.
        rng: seeds a policy that chooses at random.

    Raises:
        InputError: if the mapping belongs to another problem.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> sl.Agent(sl.Policy.from_actions(mdp, {0: "right", 1: "right"}))(0)
        'right'
    """

    def __init__(
        self,
        policy: Policy,
        mapping: LogMapping | None = None,
        *,
        space: Any = None,
        rng: Seed = None,
    ) -> None:
        self.policy, self.mapping, self.space, self.outside = policy, mapping, space, 0
        self._generator, mdp = np.random.default_rng(rng), policy.mdp
        if mapping:
            states = positions(mapping.states.labels, mdp.states, "state")
            self._covered = (mdp.by_state @ policy.probabilities.T > 0).T[:, states]

    def __call__(self, observation: Any, step: int | None = None, space: Any = None) -> Any:
        """`step` counts from 0, and is needed only if the policy depends on it."""
        policy, mapping = self.policy, self.mapping
        if policy.stationary:
            step = 0
        elif step is None or not 0 <= step < len(policy.probabilities):
            raise InputError(
                f"this policy depends on the step: give one below {len(policy.probabilities)}"
            )
        state = observation
        if mapping:
            cell, inside = mapping.states.locate(observation, self._covered[step])
            state, self.outside = mapping.states.labels[cell], self.outside + (not inside)
        chances = policy.action_probabilities(state, step)
        if not chances:
            raise InputError(f"the policy has no action in state {state!r}: give it one")
        pick = (
            self._generator.choice(len(chances), p=[*chances.values()]) if len(chances) > 1 else 0
        )
        action = list(chances)[pick]
        if mapping:
            cell = mapping.actions.labels.position(action, "action")
            return _raw(
                mapping.actions, "action", cell, None, self.space if space is None else space
            )
        return action


def policy_from_function(
    mdp: MDP,
    function: Callable[[Any], Any],
    mapping: LogMapping | None = None,
    *,
    space: Any = None,
) -> Policy:
    """Tabulate a function from an observation to an action or to probabilities.

    Args:
        mdp: the problem.
        function: returns an action, `{action: probability}`, or one probability for each action.
            One that draws at random should return its probabilities instead.
        mapping: with it, the function is called with a few raw observations from each state, and
            its answers are averaged. Without it, it is called with each state's label.
        space: Gymnasium's observation space, to call the function with its Dict, Tuple and typed
            arrays in place of one flat array.

    Returns:
        A stationary policy.

    Raises:
        InputError: if an answer is neither an available action nor probabilities.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.grid_world(["..G"], {".": "floor", "G": "goal"}, 0.9, terminal="G")
        >>> sl.policy_from_function(mdp, lambda state: "right").action_probabilities(0)
        {'right': 1.0}
    """
    chosen = []
    for state, observations in _observations(mdp, mapping, space):
        for observation in observations:
            answer = function(observation)
            try:
                chances = _chances(mdp, mapping, answer)
            except InputError as error:
                raise InputError(f"the function's answer for {observation!r}: {error}") from None
            chosen += [(state, action, chance / len(observations)) for action, chance in chances]
    states, actions, shares = map(np.array, zip(*chosen, strict=True))
    pair = mdp.pair_index(states, actions)
    if (pair < 0).any():
        raise InputError(
            f"the function takes action {mdp.actions[actions[pair.argmin()]]!r} in state "
            f"{mdp.states[states[pair.argmin()]]!r}, where it is unavailable: choose another"
        )
    return Policy(mdp, np.bincount(pair, shares, mdp.n_pairs).astype(np.float64))


def _raw(coding: Coding, name: str, cell: int, numbers: Floats | None, space: Any) -> Any:
    if space is None:
        return coding.raw(cell, numbers)
    return structured(space, name, coding.values(cell, numbers))


def _observations(
    mdp: MDP, mapping: LogMapping | None, space: Any
) -> Iterator[tuple[int, list[Any]]]:
    states = positions(mapping.states.labels if mapping else mdp.states, mdp.states, "state")
    for cell, state in enumerate(states.tolist()):
        if mdp.terminal[state]:
            continue
        if mapping:
            examples = mapping.states.examples[cell]
            yield state, [_raw(mapping.states, "state", cell, row, space) for row in examples]
        else:
            yield state, [mdp.states[state]]


def _chances(mdp: MDP, mapping: LogMapping | None, answer: Any) -> list[tuple[int, float]]:
    def index(action: Any, raw: bool) -> int:
        if mapping and raw:
            action = mapping.actions.labels[mapping.actions.locate(action)[0]]
        elif str(action) not in mdp.actions.positions and np.size(action) == 1:
            value = np.asarray(action).item()
            action = int(value) if isinstance(value, bool) else label_key(str(value))
        return mdp.actions.position(action, "action")

    width = len(mapping.actions.cuts.columns) if mapping else 1
    if isinstance(answer, Mapping):
        if mapping and mapping.actions.names_columns(answer):
            return [(index(answer, True), 1.0)]
        raw, options = True, dict(answer)
    elif len(flattened("", answer)) == width or str(answer) in mdp.actions.positions:
        return [(index(answer, True), 1.0)]
    else:
        vector = floats(answer, "the probabilities").ravel().tolist()
        by_number = all(type(label) is int and 0 <= label < len(vector) for label in mdp.actions)
        if not by_number and len(vector) != mdp.n_actions:
            raise InputError(
                f"give an action, or a probability for each of {mdp.actions.preview()}"
            )
        raw = False
        options = dict(enumerate(vector) if by_number else zip(mdp.actions, vector, strict=True))
    chances = floats(list(options.values()), "the probabilities")
    if (chances < 0).any() or abs(chances.sum() - 1) > ROUNDING:
        raise InputError(f"{answer!r} are not probabilities: give numbers from 0 that sum to 1")
    return [(index(action, raw), p) for action, p in zip(options, chances, strict=True) if p]
