"""What is wrong with an episode, in plain words."""

import re
from typing import NamedTuple

import numpy as np

from safelfd.curate.consensus import end_deviations
from safelfd.curate.faults import Faults
from safelfd.curate.motion import PHASES, Motion

#: A score under this is not worth describing: most clean episodes have one near it.
_ORDINARY = 2.0
#: A specific fault is named in place of a vaguer one if it scores this share as much.
_NEARLY = 0.7
_GRIPPER = re.compile("grip|finger|jaw|claw", re.IGNORECASE)


class Reason(NamedTuple):
    """The fault, its description, the column that shows it best, and the frame if it has one."""

    fault: str | None
    text: str
    column: str | None = None
    frame: int | None = None


class Reasons:
    """Describes the episodes of one task against its trusted ones."""

    def __init__(self, motion: Motion, faults: Faults) -> None:
        self._motion, self._faults, self._overall = motion, faults, faults.overall
        self._ends = end_deviations(motion, faults.trusted)
        self._length, self._path, self._jerk, self._idle = (
            np.median(getattr(motion, name)[faults.trusted], axis=0)
            for name in ("lengths", "path", "jerk", "idle")
        )

    def of(self, i: int) -> Reason:
        scores = {fault: values[i] for fault, values in self._faults.scores.items()}
        if self._overall[i] < _ORDINARY:
            return Reason(None, "nothing unusual")
        if (worst := max(scores.values())) < _ORDINARY:
            return Reason("clumsy", "slower or less steady than most")
        fault = next(fault for fault, score in scores.items() if score >= _NEARLY * worst)
        column, frame = self._where(fault, i)
        text = self._words(fault, i, column, frame)
        return Reason(fault, text, self._motion.names[column], frame)

    def _where(self, fault: str, i: int) -> tuple[int, int | None]:
        motion = self._motion
        shown = ~motion.in_state if fault == "policy" else motion.in_state
        off = np.abs(motion.path[i] - self._path) * motion.importance * shown
        column = int(np.argmax(np.abs(self._ends[i]) if fault == "ending" else off.mean(0)))
        if fault in self._faults.columns:
            column = int(self._faults.columns[fault][i])
            column = self._sensed(column, i) if fault == "dead" else column
        elif fault == "jerk":
            column = int(np.argmax((motion.jerk[i] - self._jerk) * motion.importance))
        frames = {
            "freeze": motion.freeze[i, 0],
            "stall": motion.stall[i, 0],
            "jump": motion.jump_at[i],
            "stuck": motion.last_move[i, column],
            "path": off[:, column].argmax() * (motion.lengths[i] - 1) // (PHASES - 1),
        }
        return column, int(frames[fault]) if fault in frames else None

    def _sensed(self, column: int, i: int) -> int:
        """The joint of a command that never moved, if that stood still too."""
        motion = self._motion
        joint = re.sub("^action", "state", motion.names[column])
        sensed = motion.names.index(joint) if joint in motion.names else column
        return sensed if motion.reach[i, sensed] <= motion.reach[i, column] else column

    def _words(self, fault: str, i: int, column: int, frame: int | None) -> str:
        motion, name = self._motion, re.sub(r"^state_(?!\d+$)", "", self._motion.names[column])
        length, usual = motion.lengths[i], f"{self._length:,.0f}"
        longer = f"took {length / self._length:.1f} times as long as usual"
        match fault:
            case "freeze" | "stall":
                begin, count = getattr(motion, fault)[i]
                lasting = "to its end" if begin + count >= length - 1 else f"for {count:,} frames"
                return f"{'froze' if fault == 'freeze' else 'paused'} at frame {frame}, {lasting}"
            case "early" | "short":
                frames = f"{length:,} frame" + "s" * int(length > 1)
                return f"ended early, after {frames} where {usual} is usual"
            case "long":
                return f"{longer} ({length:,} frames, not {usual})"
            case "slow" | "clumsy":
                how = "moved slowly" if fault == "slow" else "moved unsteadily"
                return f"{how}, and {longer}" if length > 1.15 * self._length else how
            case "jerk" | "column jerk":
                times = motion.jerk[i, column] / (self._jerk[column] or np.nan)
                how = f"{times:.1f} times" if 1 < times < 1e4 else "far more than"
                shaky = "shook: " if fault == "jerk" else ""
                return f"{shaky}{name} had {how} its usual jerk"
            case "dead":
                if motion.reach[i, column] > 0:
                    return f"{name} hardly moved"
                return f"{name} never {'opened or closed' if _GRIPPER.search(name) else 'moved'}"
            case "ending":
                high = self._ends[i, column] > 0
                how = "was high" if high else "was low"
                # Some columns are measured from their start, and may end on the other side.
                if high != (motion.path[i, -1, column] > self._path[-1, column]):
                    how = f"{how} for where it began"
                return f"ended unlike the others: {name} {how}"
            case "idle":
                return f"was idle in {motion.idle[i]:.0%} of its frames, not {self._idle:.0%}"
        return {
            "reversed": "ran backwards: it is more like the others when played in reverse",
            "stuck": f"{name} stopped moving at frame {frame}",
            "jump": f"jumped at frame {frame}",
            "policy": f"acted unlike the others in the same states, as in {name}",
            "dynamics": "its states did not follow its actions as the others' do",
            "path": f"left the usual path, most in {name} near frame {frame}",
            "occupancy": f"spent its time in unusual states, as in {name}",
        }[fault]
