"""The options of every command that reads raw episodes: which columns, and which episodes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import safelfd as sl

if TYPE_CHECKING:
    from safelfd.io.episodes.selection import Selection
    from safelfd.io.tables import Source


def _column(text: str) -> Any:
    return Option(metavar="COLUMN", help=text)


def _columns(text: str, *names: str) -> Any:
    return Option(*names, metavar="A,B,...", help=text)


@dataclass(frozen=True)
class EpisodeOptions:
    """A column that is not named is looked for under its option's name."""

    state: Annotated[list[str] | None, _columns("The state's columns; * matches any text.")] = None
    action: Annotated[list[str] | None, _columns("The action's columns.")] = None
    episode: Annotated[str | None, _column("Tells episodes apart.")] = None
    step: Annotated[str | None, _column("Orders an episode's rows: a number or a date.")] = None
    next_state: Annotated[list[str] | None, _columns("By default the episode's next row.")] = None
    terminated: Annotated[str | None, _column("True where an episode ended by itself.")] = None
    truncated: Annotated[str | None, _column("True where an episode was cut short.")] = None
    outcome: Annotated[str | None, _column("Success or failure.")] = None
    features: Annotated[
        list[str] | None,
        _columns(
            "What the reward depends on; by default the state and the action.",
            "--features",
            "--feature",
        ),
    ] = None
    indicators: Annotated[list[str] | None, _columns("Features: one for each value.")] = None
    episodes: Annotated[
        str | None, Option(metavar="IDS", help="Read only these episodes, such as 0-9,12.")
    ] = None
    exclude: Annotated[str | None, Option(metavar="IDS", help="Leave these episodes out.")] = None
    task: Annotated[
        str | None,
        Option(metavar="WORDS", help="Read one task, by its words or index; `all` pools them."),
    ] = None
    mask: Annotated[
        str | None,
        Option(metavar="NAME", help="A robomimic mask, a LeRobot split or a true/false column."),
    ] = None

    @property
    def columns(self) -> "sl.LogColumns":
        given = {role: getattr(self, role) for role in vars(sl.LogColumns())}
        return sl.LogColumns(**{role: _split(value) for role, value in given.items() if value})

    def read(self, source: "Source") -> "sl.Episodes":
        return sl.read_episodes(source, self.columns, **vars(self.selection))

    def open(self, source: "Source") -> tuple["Source", "sl.LogColumns"]:
        """The log and the columns for `model_from_log`. Several tasks are pooled only if asked."""
        from safelfd.io.episodes.options import open_log
        from safelfd.io.episodes.recording import Recording

        log, columns = open_log(source, self.columns, self.selection)
        if isinstance(log, Recording) and not self.selection.pooled:
            log = log.of_one_task()
        return log, columns

    @property
    def selection(self) -> "Selection":
        from safelfd.io.episodes.selection import Selection

        return Selection(self.episodes, self.exclude, self.task, self.mask)


def _split(given: list[str] | str) -> Any:
    """The columns of an option that takes several, or the one of an option that does not."""
    if isinstance(given, str):
        return given
    return [name.strip() for names in given for name in names.split(",") if name.strip()]
