"""Where to ask for the next demonstration.

    state = argmin_s  E[ risk of the loss, given also a demonstration from s ]

The expectation is over the demonstrations that the posterior predicts. Candidates race: all get a
few imagined demonstrations, and the best third go on to three times as many.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from safelfd.bounds.bound import DEFAULT_RISK
from safelfd.errors import InputError, check_count
from safelfd.model.arrays import Floats, Ints, Label
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.numerics.risk import Risk
from safelfd.planning.optimal import plan
from safelfd.planning.survey import reachable
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import Seed, progress, resolve_seed, serial_blas
from safelfd.teaching.preposterior import MOST_STEPS, Preposterior, weighted_risk

_MOST_CANDIDATES = 128
#: Imagined demonstrations in each round of the race, and the most from one state.
_ROUND, _MOST_EACH = 1536, 256
#: How many relearned policies stand for all that a demonstration could lead to.
_POLICIES = 24
#: A demonstration that multiplies no draw's weight by this much says nothing.
_UNMOVED = 1.001
#: A demonstration that leaves over this share of the risk is said to tell little.
_LITTLE = 0.85


@dataclass(frozen=True, repr=False)
class Query:
    """Where to demonstrate next. Its two risks are estimates, and neither is a bound.

    Attributes:
        state: the label of the state to start from.
        current: the risk now.
        expected: its mean after the demonstration.
        steps: the decisions that were imagined.
        relearn: whether the policy was taken to be learned again afterwards.
        risk: the measure.
        normalised: whether the loss is a share of the random policy's.
        seed: repeats the choice.
    """

    state: Label
    current: float
    expected: float
    steps: int
    relearn: bool
    risk: Risk
    normalised: bool
    seed: int

    def __repr__(self) -> str:
        return (
            f"Demonstrate from state {self.state}: {self.risk} of the "
            f"{'normalised ' * self.normalised}loss is about {self.current:.2g} now, and is "
            f"expected to be about {self.expected:.2g} afterwards."
        ) + (" That is little help: many more may be needed, and a prior may do more.") * (
            self.expected > _LITTLE * self.current > 0
        )


def next_query(
    policy: Policy,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    *,
    steps: int | None = None,
    among: Iterable[Label] | None = None,
    relearn: bool | None = None,
    normalised: bool = False,
    rng: Seed = None,
) -> Query:
    """The state from which a demonstration is expected to lower the policy's bound most.

    Args:
        policy: the one to bound.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        steps: how long the demonstration will be; by default the median of those so far.
        among: the states that it may start in; by default all that can be reached.
        relearn: whether the policy will be learned again afterwards; by default, whether it is the
            posterior's own.
        normalised: measure the loss as a share of the uniformly random policy's.
        rng: by default the posterior's seed.

    Returns:
        The state, with the risk now and the risk expected afterwards.

    Raises:
        InputError: if the policy is for another problem, or `among` has no state with an action.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> sl.next_query(best, posterior).state in mdp.states
        True
    """
    mdp = posterior.mdp
    mdp.check_same(policy.mdp, "the policy")
    if steps is None:
        lengths = [n for d in posterior.rewards.data.demos for n in np.diff(d.successes.offsets)]
        steps = int(np.ceil(np.median(lengths))) if lengths else MOST_STEPS
    check_count("steps", steps, 1)
    if relearn is None:
        relearn = np.array_equal(policy.probabilities, posterior.policy.probabilities)
    states, seed = _candidates(mdp, among), resolve_seed(posterior.seed if rng is None else rng)
    generator = np.random.default_rng([seed, posterior.demos.n_steps])
    progress("Choosing where to ask")
    with serial_blas():
        preposterior = Preposterior.of(posterior, steps)

        def losses_of(judged: Policy) -> Floats:
            return posterior.loss_function(judged, normalised)(preposterior.draws).ravel()

        losses = [losses_of(policy)]
        interest = preposterior.disagreement(losses[0] + losses[0].mean() + 1e-12)
        states = states[np.argsort(-interest[states], kind="stable")[:_MOST_CANDIDATES]]
        if relearn:
            losses += map(losses_of, _relearned(preposterior, states, generator))
        state, expected = _race(preposterior, states, np.array(losses), risk, generator)
    # The thinned draws give the factor by which the risk falls, and all of them the risk itself.
    current = float(risk.estimate(posterior.losses(policy, normalised)))
    if thinned := float(risk.estimate(losses[0])):
        expected *= current / thinned
    return Query(
        mdp.states[state], current, expected, preposterior.steps, relearn, risk, normalised, seed
    )


def _candidates(mdp: MDP, among: Iterable[Label] | None) -> Ints:
    if among is None:
        states = reachable(mdp, steps=(mdp.horizon or np.inf) - 1)
    else:
        states = np.unique([mdp.states.position(label, "state") for label in among]).astype(int)
    if mdp.terminal[states].all():
        raise InputError("among has no state with an action: list some that are not terminal")
    return states[~mdp.terminal[states]]


def _relearned(preposterior: Preposterior, states: Ints, rng: np.random.Generator) -> list[Policy]:
    """The posterior's own policy after each of a few imagined demonstrations."""
    actors = rng.choice(preposterior.draws.count, _POLICIES)
    weights = preposterior.weights_after(np.resize(states, _POLICIES), actors, rng)
    return [plan(preposterior.mdp, mean).policy for mean in weights @ preposterior.draws.flat()]


def _race(
    preposterior: Preposterior, states: Ints, losses: Floats, risk: Risk, rng: np.random.Generator
) -> tuple[int, float]:
    """The best state and its expected risk. Ties keep the order that the states came in."""
    total, tried = np.zeros(len(states)), 0
    by_loss = np.argsort(losses[0])
    while True:
        # Every state meets the same actors, and these are spread evenly over the losses.
        each = min(_ROUND // len(states), _MOST_EACH)
        actors = by_loss[((np.arange(each) + rng.random()) * len(by_loss) / each).astype(int)]
        weights = preposterior.weights_after(states.repeat(each), np.tile(actors, len(states)), rng)
        learned = (weights @ losses.T.astype(np.float32)).argmin(axis=1)
        total += weighted_risk(losses, learned, weights, risk).reshape(-1, each).sum(axis=1)
        tried += each
        # A state that teaches nothing could win on noise, and would then be asked for ever.
        idle = weights.max(axis=1).reshape(-1, each).max(axis=1) < _UNMOVED / len(by_loss)
        kept = np.lexsort((total, idle))[: -(-len(states) // 3)]
        states, total = states[kept], total[kept]
        if len(states) == 1:
            return int(states[0]), float(total[0] / tried)
