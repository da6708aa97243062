"""Simulation-based calibration of the default posterior (Talts et al., 2018).

Draw a reward and a demonstrator from the prior, let them demonstrate, and sample the posterior. If
the likelihood and the sampler are right, each true value's rank among the draws is uniform.
"""

import numpy as np

from safelfd.evidence.demonstrators import Imperfect
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.model.policy import Policy
from safelfd.model.simulation import simulate
from safelfd.numerics.sphere import uniform_weights
from safelfd.planning.evaluation import evaluate
from safelfd.planning.optimal import plan, plan_rewards
from safelfd.planning.scale import scale_of
from safelfd.posterior.drift import drifted
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.sampling import sample_rewards
from safelfd.worlds.demonstrators import softmax_policy


def posterior_ranks(mdp: MDP, episodes: int, steps: int, seed: int) -> dict[str, float]:
    """The share of draws below the truth, for the first weight, each trait and the policy's loss.

    The MDP must have no horizon.
    """
    rng, model = np.random.default_rng(seed), Imperfect()
    meant = uniform_weights(1, mdp.n_features, rng)
    traits = model.traits(rng.standard_normal((1, model.n_parameters)), scale_of(mdp))
    acted = drifted(meant, traits["drift"], UNIFORM, Labels(mdp.feature_names), rng)[0]
    truth = {name: float(values[0]) for name, values in traits.items()}
    posterior = sample_rewards(mdp, _demonstrate(mdp, acted, truth, episodes, steps, rng), rng=rng)
    loss = plan(mdp, meant[0]).value - evaluate(posterior.policy, meant[0])
    pairs = {name: (posterior.draws.flat(name), value) for name, value in truth.items()}
    pairs["weight"] = posterior.weights[:, 0], meant[0, 0]
    pairs["loss"] = posterior.losses(posterior.policy), loss
    # The discount and the loss have atoms, within which the rank is spread evenly.
    return {
        name: float(rng.uniform((draws < value - 1e-9).mean(), (draws <= value + 1e-9).mean()))
        for name, (draws, value) in pairs.items()
    }


def _demonstrate(
    mdp: MDP,
    weights: Floats,
    traits: dict[str, float],
    episodes: int,
    steps: int,
    rng: np.random.Generator,
) -> Demos:
    """A Pólya urn is the same as one Dirichlet draw of each state's action probabilities."""
    values = plan_rewards(mdp, mdp.features @ weights, discount=traits["discount"]).action_values
    chance = (1 - traits["slip"]) * softmax_policy(mdp, traits["rationality"] * values).at(0)
    mass = traits["concentration"] * (chance + traits["slip"] * Policy.uniform(mdp).at(0))
    # Gamma draws of a tiny shape underflow, so they are made as logarithms.
    logs = np.log(rng.gamma(mass + 1)) - rng.standard_exponential(len(mass)) / mass
    return simulate(softmax_policy(mdp, logs[None]), episodes, steps, rng=rng)
