"""Posteriors as netCDF files in ArviZ's layout: plain numbers and JSON, never a pickle.

| Group | Contents |
|---|---|
| root attributes | `format`, `format_version`, any problem's fingerprint, and `settings` as JSON |
| `posterior` | `weights` (chain, draw, feature) and the draws' extras |
| `rewards` | the same draws in the reward space's coordinates, apart from any task |
| `arrays` | those of the space, and of any recorded runs. The settings say how they fit together |
| `observed_data` | the demonstrations in the problem, by index |

In an estimated problem the extras hold a seed for each draw, from which its problem is made again.
Version 1 has no `rewards` and no `arrays`: its space is the problem's own scale.
"""

from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np

from safelfd.assessment.task import RolloutTask
from safelfd.errors import InputError, warn
from safelfd.io.netcdf import Group, as_draws, read_groups, write_groups
from safelfd.io.saved_settings import decode, encode, packed, statement, unpacked
from safelfd.model.demos import Demos
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP
from safelfd.planning.reward_space import RewardSpace, idle_directions
from safelfd.posterior.check import ModelCheck
from safelfd.posterior.failures import FailureReading
from safelfd.posterior.posterior import Posterior
from safelfd.posterior.priors import LogDensity, Product
from safelfd.posterior.rewards import Data, Rewards, examined, infer
from safelfd.posterior.tabular import TabularTask
from safelfd.runtime import resolve_seed
from safelfd.sampler.stream import Draws, Stream

VERSION = 2
_STEPS = "episode", "step", "pair", "next_state"
_RUNS = "runs", "features", "vectors", "doubts", "typical", "inflation"
_FLAGS = "terminated", "failed"
#: The extras of version 1 that do not belong to its problem.
_TRAITS = "acted_weights", "rationality", "slip", "concentration", "drift", "log_density"
#: The sampler that wrote version 1 missed up to this share of a tail, divided by its chains.
_MISSED = 20


def write_posterior(posterior: Posterior, path: str | PathLike[str]) -> None:
    """Save every draw made so far, with the demonstrations or runs of its task and the settings.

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
    rewards, task, stream = posterior.rewards, posterior.task, posterior.stream
    stream.stage(len(rewards.stream.stages) - 1)  # A bound in another problem may have drawn more.
    data, arrays, attributes = rewards.data, Group(), {}
    settings = {
        "demonstrator": encode(data.demonstrator),
        "prior": [encode(part) for part in data.prior.parts],
        "effective_draws": int(data.effective_draws),
        "failures": asdict(rewards.failures),
        "seed": rewards.seed,
        "first_draws": stream.first.weights.shape[1],
        "missed": stream.missed,
        "rewards": packed((rewards.space, rewards.check, rewards.assumptions), arrays),
    }
    shared = rewards.stream.stages[len(stream.stages) - 1]
    draws = {
        "posterior": (stream.largest, posterior.feature_names),
        "rewards": (shared, tuple(map(str, rewards.space.names))),
    }
    if rewards.space.law:
        names = tuple(f"coordinate {i}" for i in range(shared.weights.shape[-1]))
        draws = {"posterior": (stream.largest, names), "rewards": (shared, names)}
    groups = {"arrays": arrays}
    if isinstance(task, RolloutTask):
        settings["runs"] = packed(tuple(getattr(task, name) for name in _RUNS), arrays)
    else:
        task, demos = posterior.tabular, posterior.demos
        attributes["problem"] = task.mdp.fingerprint
        alone = not data.evidence and [d.mdp for d in data.demos] == [task.mdp]
        settings |= {
            "stated": statement(task.mdp.prior or Product()),
            "episodes": demos.names,
            "loose": demos.loose,
            "demonstrators": demos.demonstrator,
            "tasks": demos.task,
            "whole": rewards.whole and alone,
            "known_here": task.space is rewards.space,
            "wary": task.wary,
        }
        groups["observed_data"] = {n: getattr(demos, n).astype(np.int64) for n in _STEPS + _FLAGS}
    write_groups(path, VERSION, attributes, settings, draws, groups)


def read_posterior(path: str | PathLike[str], mdp: MDP | None = None) -> Posterior:
    """Open a saved posterior. It bounds new policies from its own draws, and makes no more.

    Args:
        path: a file from `write_posterior` or `--save`, of this release or an earlier one.
        mdp: the problem that it was saved in. A posterior on runs needs none, and is put on
            one that is given.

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
    attributes, settings, groups = read_groups(path, VERSION)
    prior, shown = Product(tuple(decode(**part) for part in settings["prior"])), []
    if "problem" in attributes:
        _check_problem(mdp, attributes["problem"], path)
        assert mdp
        _check_prior(prior, mdp, settings, path)
        shown.append(_demos(mdp, groups["observed_data"], settings))
    failures, demonstrator = (
        FailureReading(**settings["failures"]),
        decode(**settings["demonstrator"]),
    )
    data = Data(tuple(shown), demonstrator, prior, (), failures.used, settings["effective_draws"])
    draws, first, seed = as_draws(groups["posterior"]), settings["first_draws"], settings["seed"]
    missed = settings.get("missed", _MISSED / len(draws.weights))
    stream, arrays = Stream.stored(draws, first, missed), groups.get("arrays", {})
    if "rewards" in groups:
        space, check, said = unpacked(settings["rewards"], arrays)
        shared = as_draws(groups["rewards"])
    else:
        space, check, said = (
            RewardSpace.scaled([shown[0].mdp]),
            None,
            (f"The demonstrator {demonstrator}.",),
        )
        shared = Draws(draws.weights, {k: v for k, v in draws.extras.items() if k in _TRAITS})

    def examine() -> ModelCheck:
        if check:
            return check
        idle, choices = idle_directions(space, data.surveys), data.choices(data.tasks(space))
        return examined(data, space, idle, stream.first, choices, None)

    whole, kept = settings.get("whole", bool(shown)), Stream.stored(shared, first, missed)
    rewards = Rewards(data, space, kept, seed, failures, examine, said, whole)
    if not shown:
        parts = dict(zip(_RUNS, unpacked(settings["runs"], arrays), strict=True))
        posterior = Posterior(RolloutTask(rewards, **parts, solved=stream))
        return posterior.on(mdp) if mdp else posterior
    # A policy that was chosen on the stored draws would be flattered by later bounds from them.
    if whole and not any(isinstance(part, LogDensity) for part in prior.parts):
        other = resolve_seed(np.random.default_rng([seed, 2, 2]))
        stream.fresh = lambda: Posterior.of(infer(data, other), shown[0].mdp).draws
    known, wary = settings.get("known_here", True), settings.get("wary", False)
    return Posterior(TabularTask(rewards, shown[0], known, wary, stream))


def _demos(mdp: MDP, observed: Group, settings: dict[str, Any]) -> Demos:
    steps = observed | {name: observed[name].astype(bool) for name in _FLAGS}
    who, tasks = (settings.get(n) and tuple(settings[n]) for n in ("demonstrators", "tasks"))
    names, loose = tuple(settings["episodes"]), settings["loose"]
    return Demos(mdp, **steps, names=names, loose=loose, demonstrator=who, task=tasks)


def _check_problem(mdp: MDP | None, fingerprint: str, path: object) -> None:
    if mdp is None:
        raise InputError(f"{path}: this posterior belongs to a problem: open it with that problem")
    if fingerprint != mdp.fingerprint:
        raise InputError(
            f"{path}: this posterior belongs to a different problem (its transitions, "
            "features, starts, discount or horizon differ): use that problem, or sample again"
        )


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
