"""A policy with a lower bound: the best of several searches, confirmed on other draws.

CVaR is convex, and the best mixture is its optimum. VaR is not, so that mixture is trimmed towards
VaR, and hill climbing starts from it as well as from the given policy.
"""

from collections.abc import Iterator

from safelfd.bounds.bound import DEFAULT_RISK
from safelfd.errors import check_fraction
from safelfd.improvement.column_generation import Game
from safelfd.improvement.confirm import LEAST_GAIN, Confirmation, Improvement
from safelfd.improvement.cvar import roundings, trim
from safelfd.improvement.hill_climbing import PATIENCE, Proposal, climb_changes, climb_proposals
from safelfd.improvement.parametric import Family, evolve
from safelfd.improvement.search import NEGLIGIBLE, Objective, Search, likeliest
from safelfd.improvement.spibb import MIN_COUNT, check_min_count
from safelfd.model.policy import Policy
from safelfd.numerics.risk import CVaR, Risk, VaR
from safelfd.posterior.posterior import Posterior
from safelfd.runtime import Seed, progress, resolve_seed, serial_blas

#: Mixtures are solved to within this share of their risk, far below the sampling error.
_SLACK = 1e-3
#: The most single changes in one climb. Wholesale changes are the mixture's job.
_MOST_MOVES = 60
#: The search uses at most this many draws from the tail.
_MOST_TAIL = 500


def improve(
    policy: Policy,
    posterior: Posterior,
    risk: Risk = DEFAULT_RISK,
    confidence: float = 0.95,
    *,
    deterministic: bool = False,
    normalised: bool = False,
    propose: Proposal | None = None,
    family: Family | None = None,
    min_count: float = MIN_COUNT,
    rng: Seed = None,
) -> Improvement:
    """Look for a policy of lower risk. Unless fresh draws confirm one, return the given policy.

    Args:
        policy: the one to improve.
        posterior: from `sample_rewards`.
        risk: `VaR(level)` or `CVaR(level)`.
        confidence: for both bounds, and for the gain.
        deterministic: consider only deterministic policies.
        normalised: measure the loss as a share of the uniformly random policy's.
        propose: also climb by these proposals, as `hill_climb` does.
        family: also tune this parametric policy.
        min_count: with estimated dynamics, never lean more on a pair seen fewer times than this.
        rng: seeds `propose` and `family`; by default the posterior's seed does.

    Returns:
        The policy to use, with the bounds before and after, the gain and the changed states.

    Raises:
        InputError: if a policy is for another problem.
        ConvergenceError: if the budget of draws is too small for this level.

    Examples:
        >>> import safelfd as sl
        >>> mdp = sl.random_grid(5, 3, rng=0)
        >>> best = sl.plan(mdp, [0.6, -0.3, 0.1]).policy
        >>> posterior = sl.sample_rewards(mdp, sl.simulate(best, 3, 20, rng=0), rng=0)
        >>> safer = sl.improve(sl.Policy.uniform(mdp), posterior)
        >>> safer.improved and safer.after.value < safer.before.value
        True
    """
    check_fraction("confidence", confidence)
    check_min_count(min_count)
    posterior.mdp.check_same(policy.mdp, "the policy")
    seed = posterior.seed if rng is None else resolve_seed(rng)
    confirmation = Confirmation.of(posterior, risk, confidence, normalised)
    if posterior.check.objection:
        return confirmation.judge(policy, policy, None)
    objective = Objective.of_bound(risk, confidence, posterior.effective_draws)

    def value(candidate: Policy) -> float:
        return float(
            objective(posterior.loss_function(candidate, normalised)(confirmation.choosing).ravel())
        )

    progress("Searching")
    with serial_blas():
        search = Search.on(posterior, confirmation.choosing, policy, normalised, min_count)
        search = search.thinned(_MOST_TAIL / (1 - risk.level))
        found, own = list(_candidates(search, objective, deterministic)), []
        if propose:
            own.append(
                ("proposals", climb_proposals(search, objective, propose, PATIENCE, seed)[0])
            )
        if family:
            own.append(("CMA-ES", evolve(search, objective, family, seed)[0]))
        found += [(n, p) for n, p in own if search.permits(p) and p.deterministic >= deterministic]
        # Earlier candidates are closer to the given policy, so a later one must be clearly better.
        best, method, lowest = policy, None, value(policy)
        for name, candidate in found:
            if (new := value(candidate)) < (1 - LEAST_GAIN) * lowest - NEGLIGIBLE:
                best, method, lowest = candidate, name, new
    return confirmation.judge(policy, best, method)


def _candidates(
    search: Search, objective: Objective, deterministic: bool
) -> Iterator[tuple[str, Policy]]:
    """What the built-in searches find, each with the name of its method."""
    home = search.start
    if deterministic and not home.deterministic:
        home = likeliest(search.mdp, home.probabilities + 2 * search.constraints.allowed)

    def climbed(start: Policy) -> Policy:
        return search.settled(climb_changes(search, objective, start, _MOST_MOVES)[0], home)

    yield "hill climbing", climbed(home)
    game = Game(search)
    mix = game.minimise(Objective(CVaR(objective.risk.level)), _SLACK)
    if isinstance(objective.risk, VaR):
        mix = trim(game, mix, objective, _SLACK)
    mixed = game.policy(mix)
    starts = roundings(game, mixed, objective)
    for start in starts if deterministic else starts[:1]:
        yield "hill climbing from the CVaR optimum", climbed(start)
    if deterministic:
        return
    if isinstance(objective.risk, VaR):
        yield "hill climbing from the CVaR optimum", climbed(mixed)
    else:
        yield "the CVaR optimum", search.settled(mixed, home)
