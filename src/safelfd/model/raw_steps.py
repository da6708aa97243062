"""A sample of a log's steps before they were cut into cells, on which the cells can be tested."""

from collections.abc import Callable
from dataclasses import dataclass

from safelfd.model.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class RawSteps:
    """Whole episodes, in order. Only a step's measurements are raw; the rest of it is a *context*.

    Attributes:
        before, after: (steps, measured) the state's numbers. `after` is NaN where it is unknown.
        context, next_context: the state's other columns, numbered; −1 where unknown.
        amount, choice: the action's numbers and its context.
        ending: for a step that ended its episode, the terminal state; otherwise −1.
        features: (steps, k) scaled features as logged; NaN for one that the cells settle.
        action_amount, action_choice: what an agent does for each of the problem's actions.
        locate: from numbers and contexts to the problem's states, as an agent finds them.
    """

    episode: Ints
    step: Ints
    failed: Bools
    before: Floats
    after: Floats
    context: Ints
    next_context: Ints
    amount: Floats
    choice: Ints
    state: Ints
    action: Ints
    ending: Ints
    features: Floats
    action_amount: Floats
    action_choice: Ints
    locate: Callable[[Floats, Ints], Ints]
