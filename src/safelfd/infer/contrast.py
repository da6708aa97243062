"""What tells failures from successes, worked out from the data.

There are two questions. Did the failures follow another reward at all? The *evidence* is how
much better two soft-optimal policies explain the two sets than one does, in nats. If so, on which
features? Each decision is scored by the features that it gains over a compromise policy, fitted to
both sets, from the same state and step. That removes the effect of starts, luck and cut episodes,
and gives about 0 wherever the two sets agree.

A failure may also be told by its end alone, so terminal features that no success has count too.
Other features that only failures have do not: good runs from other starts have such features.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from safelfd.infer.features import Features
from safelfd.infer.learner import Curve, Learner
from safelfd.infer.likelihood import Likelihood
from safelfd.infer.soft_loss import ChoiceShares, step_weights
from safelfd.model.arrays import Floats
from safelfd.model.demos import Demos

#: The evidence at which the failures count for half.
_DOUBT = 2.0
#: The gap at which they count for half. Enough data make a slight difference certain, and pushing
#: along it then does more harm than good.
_NEAR = 0.16
#: Choices that are trusted less than this are left out.
_LEAST_TRUST = 0.1
#: The compromise's penalty for each decision. It is kept soft so that every choice has a score.
_SOFTNESS = 0.1


@dataclass(frozen=True, eq=False)
class Contrast:
    """How the failures differ from the successes.

    Attributes:
        evidence: the log-likelihood that a reward of the failures' own gains.
        difference: for each feature, the successes' mean score less the failures'; 0 where that is
            within one standard error.
        gap: the length of `difference`, against that of a random action's score.
        endings: the failures' mean terminal features, where no success has that feature at all.
    """

    evidence: float
    difference: Floats
    gap: float
    endings: Floats

    @property
    def trust(self) -> float:
        """From 0, when the failures choose as the successes do, to 1."""
        trust = expit(self.evidence - _DOUBT) * self.gap**4 / (self.gap**4 + _NEAR**4)
        return float(trust) if trust >= _LEAST_TRUST else 0.0

    @property
    def direction(self) -> Floats:
        """The way from the failures, with entries from −1 to 1."""
        scale = self.trust and self.trust / np.abs(self.difference).max()
        return np.clip(scale * self.difference - self.endings, -1, 1) + 0.0


def contrast(learner: Learner, alone: Curve, demos: Demos, discounted: bool) -> Contrast:
    """Compare the two kinds of run. `alone` is the learner's fit to the successes."""
    failed, weight = demos.failed, np.empty(demos.n_steps)
    weight[~failed] = step_weights(demos.successes, discounted)
    weight[failed] = step_weights(demos.failures, discounted)

    def fitting(count: Floats) -> Learner:
        return replace(learner, target=ChoiceShares.from_counts(demos.mdp, demos.decision, count))

    pooled, apart = (
        count.sum() * fitting(count).minimise().objective[-1] for count in (weight, weight * failed)
    )
    evidence = pooled - apart - learner.target.decisions * alone.objective[-1]

    shares = [weight * kind / (weight @ kind) for kind in (~failed, failed)]
    compromise = replace(fitting(np.mean(shares, axis=0)), regularisation=_SOFTNESS)
    scores, room = _scores(compromise.minimise().parameters[-1], demos)
    difference = (shares[0] - shares[1]) @ scores
    variance = sum(share**2 @ (scores - share @ scores) ** 2 for share in shares)
    # Scores of a feature that no choice changes are rounding error, however consistent.
    clear = np.abs(difference) > np.sqrt(variance) + 1e-8
    difference = np.where(clear, difference, 0.0)
    gap = np.linalg.norm(difference) / room if clear.any() else 0
    return Contrast(float(evidence), difference, float(gap), _endings(demos))


def _endings(demos: Demos) -> Floats:
    failures = demos.failures
    last = failures.next_state[failures.terminated & (failures.next_state >= 0)]
    unseen = ~demos.successes.feature_counts().any(axis=0)
    return unseen * demos.mdp.arrival_features[last].sum(axis=0) / len(failures)


def _scores(parameters: Floats, demos: Demos) -> tuple[Floats, float]:
    """Ψ(s, a) − Ψ(s) for each decision, where Ψ is the policy's successor features.

    Also their root mean square length for random actions in the same states.
    """
    likelihood = Likelihood(Features.of([demos.mdp]), [demos], False)
    scores = likelihood.at(parameters, likelihood.count, None).scores[:, :-1]
    squares = likelihood.totals(np.sum(scores**2, axis=1)) / likelihood.totals(np.ones(len(scores)))
    return scores[likelihood.chosen], float(np.sqrt(squares[likelihood.chosen].mean()))
