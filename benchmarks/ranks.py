"""Simulation-based calibration of the default posterior (Talts et al., 2018).

Draw a reward and a demonstrator from the prior, let them choose in some states, and keep the data
as often as the demonstrator looks competent in them. If the likelihood and the sampler are right,
each true value's rank among the posterior's draws is then uniform.
"""

import numpy as np

from safelfd.evidence.choice_kernels import CEILING, FALL, LEAST_GAP, TIED
from safelfd.evidence.demonstrators import Imperfect, planned_discount
from safelfd.model.arrays import Floats, Ints
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import chooser
from safelfd.model.steps import StepRows
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.optimal import plan_rewards, state_maxima
from safelfd.planning.reward_space import RewardSpace
from safelfd.planning.solver import solver_for
from safelfd.planning.survey import Survey
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.demonstrators import softmax_policy


def posterior_ranks(mdp: MDP, steps: int, seed: int) -> dict[str, float]:
    """The share of draws below the truth, for the first acted weight and for each trait.

    The MDP must have no horizon and no terminal state.
    """
    rng, survey = np.random.default_rng(seed), Survey.of(mdp)
    states, matrix = rng.choice(survey.states, steps), RewardSpace.standard([survey]).onto(mdp)
    while True:
        acted = uniform_weights(1, matrix.shape[1], rng)[0]
        noise = Imperfect().noise(rng.standard_normal((1, 4)))[0]
        rewards = mdp.features @ (matrix @ acted)
        pairs, rationality = _choose(mdp, rewards, noise, states, rng)
        lost, gaps = _gaps(mdp, plan_rewards(mdp, rewards).action_values[0])
        if lost[pairs].sum() / gaps[states].sum() - CEILING < FALL * rng.standard_exponential():
            break
    demos = Demos.from_rows(mdp, StepRows(states, mdp.pair_action[pairs]))
    draws = sample_rewards(mdp, demos, rng=rng).rewards.stream.first
    truth = zip(
        ("rationality", "slip", "concentration", "foresight"),
        (rationality, *noise[1:]),
        strict=True,
    )
    found = {name: (draws.flat(name), value) for name, value in truth}
    found["weight"] = draws.flat("acted_weights")[:, 0], acted[0]
    # The foresight has an atom, within which the rank is spread evenly.
    return {
        name: float(rng.uniform((own < value).mean(), (own <= value).mean()))
        for name, (own, value) in found.items()
    }


def _gaps(mdp: MDP, values: Floats) -> tuple[Floats, Floats]:
    """What each pair gives away, and what a random action does in each state."""
    lost = state_maxima(mdp, values)[mdp.pair_state] - values
    return lost, Policy.uniform(mdp).choices() @ lost


def _choose(
    mdp: MDP, rewards: Floats, noise: Floats, states: Ints, rng: np.random.Generator
) -> tuple[Ints, float]:
    """A pair in each of the states, and c. A Pólya urn is one Dirichlet draw for each state."""
    sharpness, slip, concentration, foresight = noise
    discount = planned_discount(np.array([foresight]), None, solver_for(mdp))[0]
    values = plan_rewards(mdp, rewards, discount=discount).action_values
    gaps = _gaps(mdp, values[0])[1][np.unique(states)]
    rationality = sharpness / np.exp(np.log(gaps + TIED * gaps.mean() + LEAST_GAP).mean())
    chance = (1 - slip) * softmax_policy(mdp, rationality * values).at(0)
    mass = concentration * (chance + slip * Policy.uniform(mdp).at(0))
    # Gamma draws of a tiny shape underflow, so they are made as logarithms.
    logs = np.log(rng.gamma(mass + 1)) - rng.standard_exponential(len(mass)) / mass
    return chooser(softmax_policy(mdp, logs[None]).at(0), mdp.offsets)(states, rng), rationality
