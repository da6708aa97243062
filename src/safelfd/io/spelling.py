"""How people and spreadsheets spell labels, column names and yes or no."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from safelfd.model.arrays import Label

#: How other programs write "no value". These count as such only where they are not labels.
MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None", "null", "NULL"})
FLAGS = {
    **dict.fromkeys(("true", "1", "yes", "t", "y"), True),
    **dict.fromkeys(("false", "0", "no", "f", "n"), False),
}
SUCCEEDED = {
    **dict.fromkeys(("success", "succeeded", "successful", "good"), True),
    **dict.fromkeys(("failure", "failed", "fail", "bad"), False),
    **{word: flag for word, flag in FLAGS.items() if word not in "tfyn"},
}
#: What a spreadsheet leaves where a formula failed. `#N/A` is a missing value.
ERROR_CELL = r"^(#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?|#{5,}|Err:5\d\d)$"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,]0{1,2}|\.0+)|-?[0-9](\.[0-9]+)?[eE]\+[01]?[0-9]")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_FORMULA_OR_NUMBER = re.compile(r"[=+\-@]|[0-9][0-9 .,:/%eE+-]*$")


class Unreadable(ValueError):
    """A cell that cannot be read for certain. The message is the remedy."""

    def __init__(self, wrong: Any, remedy: str) -> None:
        super().__init__(remedy)
        self.row: int = wrong.arg_true()[0]


def tidy(text: str) -> str:
    """Without spaces around it, and with each accent and inner space stored one way."""
    text = text.strip().strip("\0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}")
    return unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))


@lru_cache(maxsize=2**14)
def column_key(name: str) -> str:
    """What is the same in `next_state`, `Next State` and `nextState`."""
    return re.sub(r"[\s_-]", "", tidy(name).casefold())


def label_key(text: str) -> str:
    """What is the same in `3`, `3.0`, `3.0e+00` and `３`. Other text, such as `007`, is itself."""
    text = tidy(text)
    if text.isdecimal():
        return unicodedata.normalize("NFKC", text)
    if _DECIMAL.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def word_key(text: str) -> str:
    """What is the same in `up`, `Up`, `up.` and `ｕｐ`."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def misspells(name: str, column: str) -> bool:
    """Whether a name is a near miss: `outcomes`, `step_no` or `setp`, but not `temp` or `site`."""
    name, column = column_key(name), column_key(column)
    if len(column) > 5:
        return difflib.SequenceMatcher(None, name, column).ratio() >= 0.75
    shuffled = name[:1] == column[0] and sorted(name) == sorted(column)
    return shuffled or bool(
        re.fullmatch(f"{re.escape(column)}(s|id|no|num|number|idx|index)", name)
    )


def lookalikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """Two words that differ only in letter case or a closing full stop, if there are any."""
    words: dict[str, str] = {}
    for text in texts:
        if len(word := word_key(text)) > 1 and words.setdefault(word, text) != text:
            return words[word], text
    return None


def vocabulary(texts: Iterable[str]) -> list[Label]:
    """The distinct labels in a fixed order: integers if all are whole numbers, otherwise text."""
    spelt = {label_key(text): text for text in sorted(set(texts), key=lambda t: (-len(t), t))}
    if all(map(_INTEGER.fullmatch, spelt)):
        return [*sorted(map(int, spelt))]
    return [*sorted(spelt.values(), key=_natural)]


def guarded(text: str) -> str:
    """With an apostrophe before it if a spreadsheet would run it or change it."""
    return "'" + text if _needs_guard(text) else text


def unguarded(text: str) -> str:
    """The inverse of `guarded`."""
    return text[1:] if text.startswith("'") and _needs_guard(text) else text


def _needs_guard(text: str) -> bool:
    bare = text.lstrip("'").lstrip()
    return bool(_FORMULA_OR_NUMBER.match(bare)) and not _PLAIN_NUMBER.fullmatch(bare)


def _natural(text: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text), text
