"""Tempering to rewards that rest on a direction in which the runs hardly vary.

If success hangs on a clearance of 1 ± 0.01, every other weight must be tiny for it to show. Those
rewards have so little prior mass that tempering misses them. A least-squares fit reveals the miss,
and tempering again on whitened features finds them. The chains then start wherever the posterior
has more mass. The posterior itself is the same either way.
"""

from dataclasses import replace

import numpy as np

from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Floats
from safelfd.numerics.sphere import on_sphere
from safelfd.posterior.priors import UNIFORM
from safelfd.posterior.target import RewardTarget
from safelfd.sampler.chains import State
from safelfd.sampler.tempering import Stratum, temper
from safelfd.sampler.tuning import fitted


def retempered(
    strata: tuple[Stratum, ...], target: RewardTarget, rng: np.random.Generator
) -> tuple[Stratum, ...]:
    """The tempered strata, or better ones if the target's one term is labels or preferences."""
    likelihood, *others = target.terms
    if others or not isinstance(likelihood, OutcomeLikelihood):
        return strata
    direct, size = strata[0].chains, len(target.names)
    count = len(direct)
    fit = np.tile(likelihood.least_squares(), (count, 1))
    best = likelihood.log_likelihood(fit, rng.standard_normal((count, target.n_normal))).max()
    # A fit beats typical draws by about half a unit for each weight even when nothing was missed.
    if best < direct.state.log_likelihood.max() + size / 2 + 3:
        return strata
    variance, directions = np.linalg.eigh(likelihood.covariance)
    seen = variance > 1e-12 * variance.max()
    whiten = (
        directions / np.sqrt(np.where(seen, variance, np.median(variance[seen]))) @ directions.T
    )
    whitened = RewardTarget(target.names, UNIFORM, (likelihood.transformed(whiten),))
    again = temper(whitened, count, rng)[0]
    found = again.chains
    white, parameters = np.hsplit(found.state.position, [size])
    weights = target.prior.arrange(on_sphere(white @ whiten), target.names)
    length = np.linalg.norm(white, axis=1) / np.linalg.norm(weights, axis=1)
    position = np.hstack([weights * length[:, None], parameters])
    position = position[target.evaluate(position)[0] > -np.inf]
    if not len(position):
        return strata
    state = State.at(target, np.resize(position, found.state.position.shape))
    if _log_mass(state) < _log_mass(direct.state):
        return strata
    chains = fitted(replace(found, target=target, state=state), state, count, 3, rng)
    return (replace(again, chains=chains),)


def _log_mass(state: State) -> float:
    """Up to a constant, the mean log-density plus the entropy of a normal law that fits."""
    covariance: Floats = np.cov(state.position.T)
    covariance += 1e-3 * np.diag(np.diag(covariance))  # Resampling leaves repeated rows.
    return float(np.mean(state.base + state.log_likelihood) + np.linalg.slogdet(covariance)[1] / 2)
