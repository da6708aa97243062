"""Tempering to rewards that rest on a direction in which the runs hardly vary.

If success hangs on a clearance of 1 ± 0.01, every other weight must be tiny for it to show. Those
rewards are a needle in the prior, which tempering passes by. A least-squares fit reveals the miss,
and tempering again on whitened features finds them. The chains then start wherever the posterior
has more mass. The posterior itself is the same either way.
"""

from dataclasses import replace

import numpy as np

from safelfd.evidence.judgements import OutcomeLikelihood
from safelfd.model.arrays import Floats
from safelfd.posterior.priors import UNIFORM
from safelfd.sampler.chains import Chains
from safelfd.sampler.target import Target, on_sphere
from safelfd.sampler.warmup import reweight, temper


def temper_outcomes(
    target: Target, likelihood: OutcomeLikelihood, count: int, rng: np.random.Generator
) -> Chains:
    """Chains near the posterior of a target that has this likelihood."""
    direct, size = temper(target, count, rng)[0], len(target.names)
    fitted = np.tile(likelihood.least_squares(), (count, 1))
    best = likelihood(fitted, rng.standard_normal((count, likelihood.n_parameters))).max()
    # A fit beats typical draws by about half a unit for each weight even when nothing was missed.
    if best < likelihood(*target.split(direct.position)).max() + size / 2 + 3:
        return direct
    variance, directions = np.linalg.eigh(likelihood.covariance)
    seen = variance > 1e-12 * variance.max()
    whiten = (
        directions / np.sqrt(np.where(seen, variance, np.median(variance[seen]))) @ directions.T
    )
    found, _ = temper(Target(target.names, UNIFORM, likelihood.transformed(whiten)), count, rng)
    white, parameters = np.hsplit(found.position, [size])
    weights = target.prior.arrange(on_sphere(white @ whiten), target.names)
    length = np.linalg.norm(white, axis=1) / np.linalg.norm(weights, axis=1)
    position = np.hstack([weights * length[:, None], parameters])
    position = position[target.score(position) > -np.inf]
    if not len(position):
        return direct
    position = np.resize(position, found.position.shape)
    if _log_mass(target, position) < _log_mass(target, direct.position):
        return direct
    moved = replace(found, target=target, position=position, score=target.score(position))
    return reweight(moved, np.zeros(count), rng)[0]


def _log_mass(target: Target, position: Floats) -> float:
    """Up to a constant, the mean log-density plus the entropy of a normal law that fits."""
    covariance = np.cov(position.T)
    covariance += 1e-3 * np.diag(np.diag(covariance))  # Resampling leaves repeated rows.
    density = target.base(position) + target.score(position)
    return float(density.mean() + np.linalg.slogdet(covariance)[1] / 2)
