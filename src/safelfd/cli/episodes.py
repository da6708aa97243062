"""What the commands on episodes with no model share: the demonstrations and their posterior."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Option

from safelfd.cli import options as o
from safelfd.cli.console import progress_bar
from safelfd.cli.episode_options import EpisodeOptions
from safelfd.cli.inference import Judging, Sampling
from safelfd.cli.output import Output
from safelfd.io.files import is_posterior

if TYPE_CHECKING:
    from safelfd.model.runs import Runs
    from safelfd.posterior.posterior import Posterior

Demos = Annotated[
    Path,
    Argument(
        metavar="DEMOS", help="Demonstrations: a table, a data set or a saved posterior (.nc)."
    ),
]


@dataclass(frozen=True)
class Knowledge:
    """What is known besides the demonstrations, and how the posterior is drawn."""

    baseline: Annotated[
        Path | None, Option(metavar="ROLLOUTS", help="A policy that does nothing: the bound's 1.")
    ] = None
    preferences: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs of episodes of DEMOS: better, worse.")
    ] = None
    prior: Annotated[
        Path | None, Option(metavar="FILE.toml", help="A file with a [prior] table.")
    ] = None
    discount: Annotated[float, Option(help="The discount of each step.")] = 1.0
    draws: o.Draws = 1000
    seed: o.Seed = 0

    def posterior(
        self, path: Path, rollouts: list[Path], reading: EpisodeOptions, normalised: bool
    ) -> tuple["Posterior", dict[str, "Runs"]]:
        """The posterior, sampled or reopened, and each candidate's rollouts by its path."""
        from safelfd.assessment.assess import checked_candidates
        from safelfd.assessment.outcomes import sample_outcomes
        from safelfd.io.assessing import reopen_runs
        from safelfd.io.episodes.selection import Selection
        from safelfd.io.priors import parse_prior
        from safelfd.io.runs import mentioned, open_runs, prior_settings, with_preferences

        asked = {k: value for k, value in vars(self).items() if value != getattr(Knowledge, k)}
        saved, demos = reopen_runs(path, normalised, asked) if is_posterior(path) else (None, None)
        stated, columns = prior_settings(self.prior) if self.prior else None, reading.columns
        wanted = mentioned(stated.values) if stated else []
        demos = demos or open_runs(path, columns, reading.selection, raw=normalised, wanted=wanted)

        def read(source: Path) -> "Runs":
            return open_runs(source, columns, Selection(task=reading.task), like=demos)

        named = checked_candidates({str(source): read(source) for source in rollouts}, demos)
        return saved or sample_outcomes(
            with_preferences(demos, self.preferences),
            parse_prior(stated, demos.feature_names) if stated else None,
            baseline=read(self.baseline) if self.baseline else None,
            normalised=normalised,
            discount=self.discount,
            effective_draws=self.draws,
            rng=self.seed,
        ), named


def enough_episodes(
    demos: Path,
    rollouts: Path | None,
    tolerance: float,
    judging: Judging,
    sampling: Sampling,
    reading: EpisodeOptions,
    output: Output,
) -> NoReturn:
    """`safelfd enough DEMOS [ROLLOUTS]`."""
    from safelfd.assessment.enough import judge_enough
    from safelfd.io.assessing import ROLLOUTS
    from safelfd.report.results.assessment import Given, enough_findings

    risk, knowledge = judging.measure(), Knowledge(draws=sampling.draws, seed=sampling.seed)
    output.check()
    with progress_bar():
        given = [rollouts] if rollouts else []
        posterior, named = knowledge.posterior(demos, given, reading, judging.normalised)
        found = judge_enough(
            posterior, tolerance, named or None, ROLLOUTS, risk, judging.confidence
        )
    output.deliver(enough_findings(found, Given()))
