"""How often `assess --absolute` covers the true shortfall, and how long a large problem takes.

python benchmarks/assess_study.py coverage [--problems 400] [--seed 1]
python benchmarks/assess_study.py together [--problems 400] [--seed 1]
python benchmarks/assess_study.py speed
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np

from safelfd.assessment.assess import rank_candidates
from safelfd.assessment.outcomes import sample_outcomes
from safelfd.io.assessing import assess
from safelfd.model.runs import Runs

#: The noise of the threshold in standard deviations of the return, the share of wrong labels, and
#: the shortest and longest episode.
SCENARIOS = {
    "noisy threshold": (0.5, 0.0, (10, 10)),
    "hard threshold": (0.0, 0.0, (10, 10)),
    "10% wrong labels": (0.0, 0.1, (10, 10)),
    "unequal lengths": (0.25, 0.0, (2, 30)),
}
STEP_NOISE = 0.5
POPULATION = 10_000


@dataclass
class Behaviour:
    """An episode has its own level of each feature, correlated and skewed, and noise each step."""

    mean: np.ndarray
    mixing: np.ndarray
    lengths: tuple[int, int]

    def levels(self, count, rng):
        skewed = (rng.standard_gamma(4, (count, len(self.mean))) - 4) / 2
        return self.mean + skewed @ self.mixing, rng.integers(*self.lengths, count, endpoint=True)

    def episodes(self, count, rng):
        return [
            level + STEP_NOISE * rng.standard_normal((length, len(level)))
            for level, length in zip(*self.levels(count, rng), strict=True)
        ]

    def returns(self, weights, count, rng):
        level, length = self.levels(count, rng)
        noise = STEP_NOISE * np.linalg.norm(weights) * np.sqrt(length) * rng.standard_normal(count)
        return length * (level @ weights) + noise


class Problem:
    """A true reward and labelled runs, of which 30% to 70% succeed in the long run."""

    def __init__(self, scenario, count, features, rng):
        noise, wrong, lengths = SCENARIOS[scenario]
        mixing = 0.4 * np.eye(features) + rng.normal(0, 0.25 / features**0.5, (features, features))
        self.logged = Behaviour(rng.uniform(-0.3, 0.7, features), mixing, lengths)
        self.weights, self.rng = rng.laplace(size=features), rng
        self.names = [f"f{i}" for i in range(features)]
        population = self.logged.returns(self.weights, POPULATION, rng)
        threshold, blur = np.quantile(population, rng.uniform(0.3, 0.7)), noise * population.std()

        def succeeds(returns):
            return returns + blur * rng.logistic(size=len(returns)) > threshold

        self.reference = population[succeeds(population)].mean()
        labels = []
        while len(set(labels)) < 2:
            episodes = self.logged.episodes(count, rng)
            returns = np.array([episode.sum(axis=0) for episode in episodes]) @ self.weights
            labels = succeeds(returns) ^ (rng.random(count) < wrong)
        self.runs = Runs.of(episodes, self.names, labels)
        self.unit = np.abs(self.weights) @ self.runs.magnitudes()
        self.spread = population.std() / self.unit

    def candidate(self, count):
        """Rollouts of a policy unlike the logged one, and its true, scaled shortfall."""
        mean = self.logged.mean + self.rng.normal(0, 0.4, len(self.names))
        mixing = self.logged.mixing * np.exp(self.rng.uniform(-1, 0.7))
        policy = Behaviour(mean, mixing, self.logged.lengths)
        shortfall = self.reference - np.mean(policy.lengths) * mean @ self.weights
        return Runs.of(policy.episodes(count, self.rng), self.names), shortfall / self.unit


def coverage(problems, seed):
    """Width is the bound less the true shortfall, also in standard deviations of the returns."""
    print("| Labels | Runs | Coverage, 5 rollouts | 50 | Mean width, 5 rollouts | 50 |")
    print("|---|---|---|---|---|---|")
    for number, scenario in enumerate(SCENARIOS):
        for count in (10, 40, 200):
            widths, spreads = np.empty((problems, 2)), np.empty((problems, 1))
            for index in range(problems):
                rng = np.random.default_rng([seed, number, count, index])
                problem = Problem(scenario, count, rng.integers(3, 9), rng)
                posterior, spreads[index] = sample_outcomes(problem.runs, rng=rng), problem.spread
                for column, size in enumerate((5, 50)):
                    rollouts, truth = problem.candidate(size)
                    found = rank_candidates(rollouts, posterior).best.bound.value
                    widths[index, column] = found - truth
            cells = [f"{share:.3f}" for share in (widths >= 0).mean(axis=0)] + [
                f"{width:.2f} ({relative:.2f})"
                for width, relative in zip(widths.mean(0), (widths / spreads).mean(0), strict=True)
            ]
            print("|", " | ".join([scenario, str(count), *cells]), "|", flush=True)


def together(problems, seed):
    """Five candidates of five rollouts each, ranked on 40 runs with a noisy threshold."""
    held = []
    for index in range(problems):
        rng = np.random.default_rng([seed, index])
        problem = Problem("noisy threshold", 40, rng.integers(3, 9), rng)
        drawn = {str(name): problem.candidate(5) for name in range(5)}
        found = assess(
            problem.runs, {name: pair[0] for name, pair in drawn.items()}, normalised=False, rng=rng
        )
        covered = [c.bound.value >= drawn[name][1] for name, c in found.candidates.items()]
        held.append((covered[0], all(covered)))
    print(
        "The first-ranked bound covered in {:.3f}, and all five in {:.3f}".format(*np.mean(held, 0))
    )


def speed(problems, seed):
    """1,000 runs with 64 features."""
    for number, scenario in enumerate(SCENARIOS):
        problem = Problem(scenario, 1000, 64, np.random.default_rng([seed, number]))
        rollouts, truth = problem.candidate(50)
        wall, cpu = time.perf_counter(), time.process_time()
        found = assess(problem.runs, rollouts, normalised=False, rng=seed)
        wall, cpu, bound = time.perf_counter() - wall, time.process_time() - cpu, found.best.bound
        print(
            f"{scenario}: {wall:.1f} s ({cpu:.1f} CPU s), {bound.effective_draws:,.0f} tail "
            f"effective draws, R-hat {found.posterior.diagnostics['r_hat']:.3f}, "
            f"bound {bound.value:.3f}, truth {truth:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (coverage, together, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--problems", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    studies[options.study](options.problems, options.seed)
