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
from safelfd.posterior.priors import UNIFORM, Product, Signs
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
    attempts = [(directions / _deviations(variance) @ directions.T, UNIFORM)]
    # Whitening mixes the features, so it cannot keep to signs. Scaling each feature alone can.
    if signs := tuple(part for part in target.prior.parts if isinstance(part, Signs)):
        attempts.append((np.diag(1 / _deviations(np.diag(likelihood.covariance))), Product(signs)))
    chosen, most = direct, _log_mass(direct.state)
    for matrix, prior in attempts:
        whitened = RewardTarget(target.names, prior, (likelihood.transformed(matrix),))
        found = temper(whitened, count, rng)[0].chains
        state = _carried_back(found.state.position, matrix, target)
        if state is not None and (mass := _log_mass(state)) > most:
            chosen, most = replace(found, target=target, state=state), mass
    if chosen is direct:
        return strata
    log_evidence = strata[0].log_evidence + most - _log_mass(direct.state)
    return (Stratum(fitted(chosen, chosen.state, count, 3, rng), log_evidence),)


def _deviations(variance: Floats) -> Floats:
    """Standard deviations. One that is 0 borrows the median of the others."""
    seen = variance > 1e-12 * variance.max()
    return np.sqrt(np.where(seen, variance, np.median(variance[seen])))


def _carried_back(position: Floats, matrix: Floats, target: RewardTarget) -> State | None:
    """Whitened positions as the target's, or None if its prior rules them all out."""
    white, parameters = np.hsplit(position, [len(matrix)])
    weights = target.prior.arrange(on_sphere(white @ matrix), target.names)
    length = np.linalg.norm(white, axis=1) / np.linalg.norm(weights, axis=1)
    moved = np.hstack([weights * length[:, None], parameters])
    moved = moved[target.evaluate(moved)[0] > -np.inf]
    return State.at(target, np.resize(moved, position.shape)) if len(moved) else None


def _log_mass(state: State) -> float:
    """Up to a constant, the mean log-density plus the entropy of a normal law that fits."""
    covariance: Floats = np.cov(state.position.T)
    covariance += 1e-3 * np.diag(np.diag(covariance))  # Resampling leaves repeated rows.
    return float(np.mean(state.base + state.log_likelihood) + np.linalg.slogdet(covariance)[1] / 2)
