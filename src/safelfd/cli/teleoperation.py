"""The loop of `safelfd teach`: ask, take a run, save it, show the bound."""

from contextlib import nullcontext
from dataclasses import replace

from rich.console import Console
from rich.live import Live
from rich.text import Text

from safelfd.bounds.certificate import meaning
from safelfd.cli.board import available, picture
from safelfd.cli.console import note, progress_bar, say
from safelfd.cli.keyboard import Control, Keyboard
from safelfd.errors import InputError
from safelfd.io.demo_log import DemoLog
from safelfd.teaching.active_learning import ActiveLearner, Run
from safelfd.teaching.sufficiency import Sufficiency


class Teleoperation:
    """One sitting. Every change is on disk before anything is computed from it."""

    def __init__(
        self, log: DemoLog, learner: ActiveLearner, steps: int, starts_only: bool, seed: int
    ) -> None:
        self.log, self.learner, self.mdp, self.seed = log, learner, log.mdp, seed
        self.steps = min(steps, self.mdp.horizon or steps)
        self._query = self.steps, starts_only
        self.keyboard, self.console = Keyboard(self.mdp.grid is not None), Console()
        self._count, self._taught = 0, False
        self._every_action = dict.fromkeys(map(str, self.mdp.actions), 0)

    def run(self) -> Sufficiency | None:
        """Teach until the bound is within the tolerance or the person leaves."""
        resumed = self._unfinished()
        self._judge()
        if not self._enough:
            say(*self.keyboard.instructions())
        while not self._enough or self._reconsiders():
            if self._enough:
                continue
            with progress_bar():
                run = resumed or Run(self.mdp, [self.learner.next_start(*self._query)])
            say("", f"Demonstration {self._count + 1}" + ", resumed" * bool(resumed), style="bold")
            resumed, ending = None, self._play(run)
            if ending == Control.QUIT:
                if run.pairs:
                    say(f"The unfinished run is kept in {self.log.draft_path}.")
                return self.learner.verdict
            self._conclude(run, ending)
        if self.learner.verdict:
            say(meaning(replace(self.learner.verdict.bound, confidence=self.learner.confidence)))
        return self.learner.verdict

    @property
    def _enough(self) -> bool:
        return bool(self.learner.verdict and self.learner.verdict.enough)

    def _unfinished(self) -> Run | None:
        if not (draft := self.log.draft()):
            return None
        if len(draft) > 1 or draft.next_state[-1] < 0:
            raise InputError(f"{self.log.draft_path} is not one unfinished run: move or delete it")
        states = [*draft.state.tolist(), int(draft.next_state[-1])]
        return Run(self.mdp, states, draft.pair.tolist(), bool(draft.terminated[-1]))

    def _judge(self) -> None:
        demos = self.log.read()
        self._count = len(demos or ())
        with progress_bar():
            self.learner.update(demos)
        if verdict := self.learner.verdict:
            say(*verdict.sentences(), style="bold green" if verdict.enough else "bold")
        else:
            say("There is no bound until a run succeeds.")

    def _play(self, run: Run) -> Control:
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
                    return Control.DONE
                order = self.keyboard.read(available(self.mdp, run.states[-1]))
                if order == Control.HELP:
                    self.console.print(Text("\n".join(self.keyboard.instructions())))
                elif order == Control.BACK:
                    run.pairs[-1:], run.states[max(1, len(run.states) - 1) :] = [], []
                elif not isinstance(order, Control):
                    run.move(order, [self.seed, self._count])
                elif order != Control.DONE or run.pairs:
                    return order
                self.log.keep_draft(run.demos())

    def _conclude(self, run: Run, ending: Control) -> None:
        demos = run.demos(failed=ending == Control.FAIL)
        if demos is None:
            self._amend(ending)
        elif ending == Control.UNDO:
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
            self._judge()

    def _amend(self, order: Control) -> None:
        """Drop the previous run, or mark it as a failure."""
        if self.log.amend(failed := order == Control.FAIL):
            say("Marked the previous run as a failure." if failed else "Removed the previous run.")
            self._judge()
        else:
            note(f"There is no run of this sitting to change: edit {self.log.path} instead.")

    def _reconsiders(self) -> bool:
        """The run that made it enough may have been a mistake, so offer to change it."""
        if not self._taught:
            return False
        done, fail, undo = map(self.keyboard.name, (Control.DONE, Control.FAIL, Control.UNDO))
        say(f"Finish ({done}), mark the last run as a failure ({fail}), or drop it ({undo})?")
        while (order := self.keyboard.read(self._every_action)) not in (Control.DONE, Control.QUIT):
            if order in (Control.FAIL, Control.UNDO):
                self._amend(Control(order))
                return True
            if not self.keyboard.terminal:  # A script has gone on to a run that is not needed.
                break
        return False
