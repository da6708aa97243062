"""Posteriors as netCDF files in ArviZ's layout: plain numbers and JSON, never a pickle.

| Group | Contents |
|---|---|
| root attributes | `format`, `format_version`, the problem's fingerprint, and `settings` as JSON |
| `posterior` | `weights` (chain, draw, feature) and the draws' extras |
| `rewards` | the same draws in the reward space's coordinates, apart from any problem |
| `space` | the entries of that space's sparse basis |
| `observed_data` | the demonstrations in this problem, by index |

In an estimated problem the extras hold a seed for each draw, from which its problem is made again.
Version 1 has no `rewards` and no `space`: its space is the problem's own scale.
"""

from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any, overload

import h5netcdf
import numpy as np
from scipy import sparse

from safelfd.assessment.outcomes import OutcomePosterior
from safelfd.errors import InputError, warn
from safelfd.io.netcdf import as_draws, opened, saving, write_draws
from safelfd.io.outcome_posteriors import read_outcome_posterior, write_outcome_posterior
from safelfd.io.saved_settings import decode, decode_check, encode, statement
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.planning.reward_space import RewardSpace, idle_directions
from safelfd.posterior.check import ModelCheck
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import LogDensity, Product
from safelfd.posterior.rewards import Data, Rewards, examined, infer
from safelfd.posterior.solving import Solving
from safelfd.runtime import resolve_seed
from safelfd.sampler.stream import Draws, Stream

FORMAT, VERSION = "safelfd posterior", 2
_STEPS = "episode", "step", "pair", "next_state"
_FLAGS = "terminated", "failed"
#: The extras of version 1 that do not belong to its problem.
_TRAITS = "acted_weights", "rationality", "slip", "concentration", "drift", "log_density"
#: The sampler that wrote version 1 missed up to this share of a tail, divided by its chains.
_MISSED = 20


def write_posterior(posterior: Posterior | OutcomePosterior, path: str | PathLike[str]) -> None:
    """Save every draw made so far, with the demonstrations in its problem and the settings.

    Args:
        posterior: from `sample_rewards`, its `on`, or `sample_outcomes`.
        path: a `.nc` file, which `arviz.from_netcdf` opens too.

    Raises:
        InputError: if the file cannot be written.

    Examples:
        >>> import tempfile, safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 1, 5, rng=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_posterior(sl.sample_rewards(mdp, demos, rng=7), f"{folder}/saved.nc")
        ...     sl.read_posterior(f"{folder}/saved.nc", mdp).seed
        7
    """
    if not isinstance(posterior, Posterior):
        return write_outcome_posterior(posterior, path)
    rewards, demos, stream = posterior.rewards, posterior.demos, posterior.stream
    stream.stage(len(rewards.stream.stages) - 1)  # A bound in another problem may have drawn more.
    data, space, draws = rewards.data, rewards.space, stream.largest
    settings = {
        "demonstrator": encode(data.demonstrator),
        "prior": [encode(part) for part in data.prior.parts],
        "stated": statement(posterior.mdp.prior or Product()),
        "effective_draws": int(data.effective_draws),
        "failures": asdict(rewards.failures),
        "seed": rewards.seed,
        "first_draws": stream.first.weights.shape[1],
        "episodes": demos.names,
        "loose": demos.loose,
        "demonstrators": demos.demonstrator,
        "tasks": demos.task,
        "space": {k: v for k, v in vars(space).items() if k != "basis"},
        "check": asdict(rewards.check),
        "assumptions": rewards.assumptions,
        "whole": rewards.whole and not data.evidence and [d.mdp for d in data.demos] == [demos.mdp],
        "known_here": posterior.space is space,
        "missed": stream.missed,
        "wary": posterior.wary,
    }
    basis = space.basis.tocoo()
    with saving(path, FORMAT, VERSION, settings) as file:
        file.attrs["problem"] = posterior.mdp.fingerprint
        write_draws(file, "posterior", draws, posterior.feature_names)
        shared = rewards.stream.stages[len(stream.stages) - 1]
        write_draws(file, "rewards", shared, tuple(map(str, space.names)))
        _write_rows(file, "space", {"feature": basis.row, "column": basis.col, "value": basis.data})
        steps = {name: getattr(demos, name).astype(np.int64) for name in _STEPS + _FLAGS}
        _write_rows(file, "observed_data", steps)


@overload
def read_posterior(path: str | PathLike[str], mdp: MDP) -> Posterior: ...
@overload
def read_posterior(path: str | PathLike[str]) -> OutcomePosterior: ...
def read_posterior(
    path: str | PathLike[str], mdp: MDP | None = None
) -> Posterior | OutcomePosterior:
    """Open a saved posterior. It bounds new policies from its own draws, and makes no more.

    Args:
        path: a file from `write_posterior` or `--save`, of this release or an earlier one.
        mdp: the problem that it was saved in; none for a posterior from episodes.

    Returns:
        The posterior, whose `on` carries it to other problems.

    Raises:
        InputError: if the file is damaged or newer, or the problem or its prior has changed.

    Examples:
        >>> import tempfile, safelfd as sl
        >>> mdp = sl.random_grid(3, 2, rng=0)
        >>> demos = sl.simulate(sl.plan(mdp, [0.5, -0.5]).policy, 1, 5, rng=0)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sl.write_posterior(sl.sample_rewards(mdp, demos, rng=0), f"{folder}/saved.nc")
        ...     sl.read_posterior(f"{folder}/saved.nc", mdp).demos
        Demos(1 episodes, 0 failed, 5 steps)
    """
    if mdp is None:
        return read_outcome_posterior(path)
    with opened(path, FORMAT, VERSION) as (file, settings):
        if file.attrs["problem"] != mdp.fingerprint:
            raise InputError(
                f"{path}: this posterior belongs to a different problem (its transitions, "
                "features, starts, discount or horizon differ): use that problem, or sample again"
            )
        groups = {
            group: {name: v[...] for name, v in file[group].variables.items()}
            for group in file.groups
        }
    prior = Product(tuple(decode(**part) for part in settings["prior"]))
    _check_prior(prior, mdp, settings, path)
    observed = groups["observed_data"]
    observed |= {name: observed[name].astype(bool) for name in _FLAGS}
    who, tasks = (
        settings.get(name) and tuple(settings[name]) for name in ("demonstrators", "tasks")
    )
    names = tuple(settings["episodes"])
    demos = Demos(
        mdp, **observed, names=names, loose=settings["loose"], demonstrator=who, task=tasks
    )
    failures, demonstrator = (
        FailureReading(**settings["failures"]),
        decode(**settings["demonstrator"]),
    )
    data = Data((demos,), demonstrator, prior, (), failures.used, settings["effective_draws"])
    draws = as_draws(groups["posterior"])
    missed = settings.get("missed", _MISSED / len(draws.weights))
    stream = Stream.stored(draws, settings["first_draws"], missed)
    if "rewards" in groups:
        space, shared = _space(settings["space"], groups["space"]), as_draws(groups["rewards"])
        examine, said = partial(decode_check, settings["check"]), tuple(settings["assumptions"])
    else:
        space, said = RewardSpace.scaled([mdp]), (f"The demonstrator {demonstrator}.",)
        shared = Draws(draws.weights, {k: v for k, v in draws.extras.items() if k in _TRAITS})
        examine = partial(_examined_again, data, space, stream.first)
    kept = Stream.stored(shared, settings["first_draws"], missed)
    whole = settings.get("whole", True)
    rewards = Rewards(data, space, kept, settings["seed"], failures, examine, said, whole)
    solving = Solving(rewards, mdp, settings.get("known_here", True))
    # A policy that was chosen on the stored draws would be flattered by later bounds from them.
    if whole and not any(isinstance(part, LogDensity) for part in prior.parts):
        seed = resolve_seed(np.random.default_rng([rewards.seed, 2, 2]))
        stream.fresh = lambda: Posterior.of(infer(data, seed), mdp).draws
    return Posterior(
        rewards, solving.carried[0], demos, stream, solving, settings.get("wary", False)
    )


def _write_rows(file: h5netcdf.File, name: str, columns: dict[str, np.ndarray]) -> None:
    group = file.create_group(name)
    group.dimensions = {"row": len(next(iter(columns.values())))}
    for key, values in columns.items():
        group.create_variable(key, ("row",), data=values)


def _space(fields: dict[str, Any], entries: dict[str, np.ndarray]) -> RewardSpace:
    features, names = Labels(fields["features"]), Labels(fields["names"])
    parts = entries["value"], (entries["feature"], entries["column"])
    basis = sparse.csr_array(parts, shape=(len(features), len(names)))
    space = RewardSpace(features, names, basis, tuple(fields["set_aside"]), fields["copies"])
    return replace(space, blind=fields["blind"])


def _check_prior(prior: Product, mdp: MDP, settings: dict[str, Any], path: object) -> None:
    """Refuse a problem that states another prior now than it did then.

    Version 1 does not say what it stated. Its posterior may have had another prior on purpose, so
    that is refused only where the two plainly disagree.
    """
    stated, names = statement(mdp.prior or Product()), Labels(mdp.feature_names)
    if not stated or stated in (statement(prior), settings.get("stated")):
        return
    if "stated" not in settings:
        used = Product(tuple(part for part in prior.parts if not isinstance(part, LogDensity)))
        if not (used.walls(names) @ mdp.prior.walls(names).T <= -1).any():
            warn(f"{path} was sampled with another prior ({prior}) than the problem states")
            return
    raise InputError(
        f"{path}: this posterior was sampled with another prior ({prior}) than the problem states "
        f"({mdp.prior}): sample again from the demonstrations"
    )


def _examined_again(data: Data, space: RewardSpace, draws: Draws) -> ModelCheck:
    idle = idle_directions(space, data.surveys)
    return examined(data, space, idle, draws, data.choices(data.tasks(space)), None)
