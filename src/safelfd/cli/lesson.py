"""The loop of `safelfd teach`: ask, take a run, save it, show the bound."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from safelfd.bounds.certificate import meaning
from safelfd.cli.board import available, picture
from safelfd.cli.console import note, say
from safelfd.cli.keyboard import Command, Keyboard
from safelfd.cli.pupil import Pupil
from safelfd.errors import InputError
from safelfd.io.demo_log import DemoLog
from safelfd.model.demos import Demos
from safelfd.model.mdp import MDP
from safelfd.model.steps import StepRows
from safelfd.teaching.sufficiency import Sufficiency


@dataclass
class Run:
    """The states that a person has been in, and the pairs that they took between them."""

    mdp: MDP
    states: list[int]
    pairs: list[int] = field(default_factory=list)
    ended: bool = False

    def move(self, pair: int, seed: list[int]) -> None:
        """Take a pair. Chance depends on the step, so taking a move back does not undo bad luck."""
        outcomes, rng = self.mdp.outcomes, np.random.default_rng([*seed, len(self.pairs)])
        rows = np.arange(*np.searchsorted(outcomes.pair, [pair, pair + 1]))
        row = rng.choice(rows, p=outcomes.probability[rows])
        self.pairs.append(pair)
        self.states.append(int(outcomes.next_state[row]))
        self.ended = bool(outcomes.terminated[row] or self.mdp.terminal[self.states[-1]])

    def demos(self, failed: bool = False) -> Demos | None:
        if not self.pairs:
            return None
        action, size = np.append(self.mdp.pair_action[self.pairs], -1), len(self.states)
        rows = StepRows(
            np.array(self.states), action, np.zeros(size, int), failed=np.full(size, failed)
        )
        return Demos.from_rows(self.mdp, rows)


class Lesson:
    """One sitting. Every change is on disk before anything is computed from it."""

    def __init__(self, log: DemoLog, pupil: Pupil, steps: int, starts_only: bool) -> None:
        self.log, self.pupil, self.mdp, self.starts_only = log, pupil, log.mdp, starts_only
        self.steps = min(steps, self.mdp.horizon or steps)
        self.keyboard, self.console = Keyboard(self.mdp.grid is not None), Console()
        self._count, self._taught = 0, False
        self._every_action = dict.fromkeys(map(str, self.mdp.actions), 0)

    def run(self) -> Sufficiency | None:
        """Teach until the bound is within the tolerance or the person leaves."""
        resumed = self._unfinished()
        self._study()
        if not self._enough:
            say(*self.keyboard.instructions())
        while not self._enough or self._reconsiders():
            if self._enough:
                continue
            run = resumed or Run(self.mdp, [self.pupil.ask(self.steps, self.starts_only)])
            say("", f"Demonstration {self._count + 1}" + ", resumed" * bool(resumed), style="bold")
            resumed, ending = None, self._play(run)
            if ending == Command.QUIT:
                if run.pairs:
                    say(f"The unfinished run is kept in {self.log.draft_path}.")
                return self.pupil.verdict
            self._conclude(run, ending)
        if self.pupil.verdict:
            say(meaning(replace(self.pupil.verdict.bound, confidence=self.pupil.confidence)))
        return self.pupil.verdict

    @property
    def _enough(self) -> bool:
        return bool(self.pupil.verdict and self.pupil.verdict.enough)

    def _unfinished(self) -> Run | None:
        if not (draft := self.log.draft()):
            return None
        if len(draft) > 1 or draft.next_state[-1] < 0:
            raise InputError(f"{self.log.draft_path} is not one unfinished run: move or delete it")
        states = [*draft.state.tolist(), int(draft.next_state[-1])]
        return Run(self.mdp, states, draft.pair.tolist(), bool(draft.terminated[-1]))

    def _study(self) -> None:
        demos = self.log.read()
        self._count = len(demos or ())
        self.pupil.study(demos)
        if verdict := self.pupil.verdict:
            say(*verdict.sentences(), style="bold green" if verdict.enough else "bold")
        else:
            say("There is no bound until a run succeeds.")

    def _play(self, run: Run) -> Command:
        """Take moves until the run ends. Returns DONE, FAIL, UNDO or QUIT."""
        live = Live(console=self.console, auto_refresh=False) if self.keyboard.keys else None
        with live or nullcontext():
            while True:
                over = run.ended or len(run.pairs) >= self.steps
                frame = picture(self.mdp, run.states)
                if live:
                    moves = Text(f"\nMoves: {len(run.pairs)} of at most {self.steps}")
                    live.update(frame + moves, refresh=True)
                elif not (over or self.keyboard.pending):
                    self.console.print(frame)
                if over:
                    self.keyboard.drop_moves(self._every_action)
                    return Command.DONE
                order = self.keyboard.read(available(self.mdp, run.states[-1]))
                if order == Command.HELP:
                    self.console.print(Text("\n".join(self.keyboard.instructions())))
                elif order == Command.BACK:
                    run.pairs[-1:], run.states[max(1, len(run.states) - 1) :] = [], []
                elif not isinstance(order, Command):
                    run.move(order, [self.pupil.sampling.seed, self._count])
                elif order != Command.DONE or run.pairs:
                    return order
                self.log.keep_draft(run.demos())

    def _conclude(self, run: Run, ending: Command) -> None:
        demos = run.demos(failed=ending == Command.FAIL)
        if demos is None:
            self._amend(ending)
        elif ending == Command.UNDO:
            self.log.keep_draft(None)
            say("Dropped this run.")
        else:
            self.log.append(demos)
            self.log.keep_draft(None)
            self._taught = True
            say(
                f"Saved {demos.n_steps} move{'s' * (demos.n_steps > 1)} to state "
                f"{self.mdp.states[run.states[-1]]} in {self.log.path}, as a "
                f"{'failure' if demos.failed[0] else 'success'}."
            )
            self._study()

    def _amend(self, order: Command) -> None:
        """Drop the previous run, or mark it as a failure."""
        if self.log.amend(failed := order == Command.FAIL):
            say("Marked the previous run as a failure." if failed else "Removed the previous run.")
            self._study()
        else:
            note(f"There is no run of this sitting to change: edit {self.log.path} instead.")

    def _reconsiders(self) -> bool:
        """The run that made it enough may have been a mistake, so offer to change it."""
        if not self._taught:
            return False
        done, fail, undo = map(self.keyboard.name, (Command.DONE, Command.FAIL, Command.UNDO))
        say(f"Finish ({done}), mark the last run as a failure ({fail}), or drop it ({undo})?")
        while (order := self.keyboard.read(self._every_action)) not in (Command.DONE, Command.QUIT):
            if order in (Command.FAIL, Command.UNDO):
                self._amend(Command(order))
                return True
            if not self.keyboard.terminal:  # A script has gone on to a run that is not needed.
                break
        return False
