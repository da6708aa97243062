"""What a log covers, and what it does not."""

from dataclasses import dataclass

import numpy as np

from safelfd.io.logs.moves import Moves
from safelfd.io.logs.steps import Steps
from safelfd.model.arrays import Label
from safelfd.model.labels import Labels
from safelfd.model.mdp import MDP

#: A pair with fewer known outcomes than this counts as rare.
RARE = 5


@dataclass(frozen=True)
class LogCoverage:
    """How much of a problem its log has seen.

    Attributes:
        ended: episodes that ended by themselves; the others were cut short.
        gaps: places where rows are missing inside an episode, so that no move is counted.
        unseen_pairs, rare_pairs: available pairs with no known outcome, and with fewer than 5.
        untried: for each action, the number of states in which it has no known outcome.
        unexplored: states that were reached but never left, the most often reached first.
        averaged: features that differ between the rows of one pair, and stand as their mean.
    """

    steps: int
    episodes: int
    ended: int
    gaps: int
    pairs: int
    unseen_pairs: int
    rare_pairs: int
    untried: dict[Label, int]
    unexplored: tuple[Label, ...]
    averaged: tuple[str, ...]

    def __str__(self) -> str:
        lines = [
            f"{self.steps:,} steps in {self.episodes:,} episodes, of which {self.ended:,} ended "
            f"and {self.episodes - self.ended:,} were cut short.",
            f"State-action pairs: {self.pairs:,}, of which {self.unseen_pairs:,} were never seen "
            f"and {self.rare_pairs:,} were seen 1 to {RARE - 1} times.",
        ]
        if not self.ended:
            lines[0] += " If some ended by themselves, use --terminated or --all-ended."
        if self.untried:
            gaps = Labels(f"{action!r} in {n:,}" for action, n in self.untried.items())
            lines.append(f"Never seen: action {gaps.preview(5)} of the states.")
            if max(self.untried.values()) > len(self.unexplored):  # Those have every action.
                lines[-1] += (
                    " If an action cannot be taken where it was never seen, use --only-seen."
                )
        if self.unexplored:
            lines.append(
                f"Reached but never left: state {Labels(self.unexplored).preview(5)}. If such a "
                "state ends an episode, name it with --terminal."
            )
        if self.gaps:
            lines.append(f"Rows are missing in {self.gaps:,} places; no move is counted there.")
        if self.averaged:
            lines.append(
                f"The state and action do not settle {Labels(self.averaged).preview(5)}, so each "
                "pair has the mean of its rows."
            )
        return "\n".join(lines)


def measure_coverage(
    steps: Steps, moves: Moves, mdp: MDP, averaged: tuple[str, ...]
) -> LogCoverage:
    """Compare a problem with the log that it came from."""
    seen = np.bincount(mdp.outcomes.pair, mdp.outcomes.count)
    untried = np.bincount(mdp.pair_action[seen == 0], minlength=mdp.n_actions)
    arrivals = np.bincount(moves.next_state[moves.next_state >= 0], minlength=mdp.n_states)
    unexplored = np.flatnonzero((mdp.by_state @ seen == 0) & ~mdp.terminal)
    return LogCoverage(
        steps=int(moves.acts.sum()),
        episodes=len(np.unique(steps.episode[moves.acts])),
        ended=int(arrivals[mdp.terminal].sum()),
        gaps=int((~steps.follows & ~steps.last & (moves.next_state < 0) & moves.acts).sum()),
        pairs=mdp.n_pairs,
        unseen_pairs=int(untried.sum()),
        rare_pairs=int(((seen > 0) & (seen < RARE)).sum()),
        untried={mdp.actions[a]: int(untried[a]) for a in np.argsort(-untried) if untried[a]},
        unexplored=tuple(mdp.states[s] for s in sorted(unexplored, key=lambda s: -arrivals[s])),
        averaged=averaged,
    )
