"""Numbers written as text."""

import math
import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from cattree.data.cells import Floats
from cattree.data.values import LARGEST_EXACT

DecimalMark = Literal[".", ",", None]
"""None reads plain numerals only. A mark also allows the thousands marks that go with it."""

MARKS: tuple[DecimalMark, ...] = (".", ",")

_SPACERS = " \u00a0\u2009\u202f'\u2019"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_INFINITY = re.compile(r"[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII)
_LEADING_ZERO = re.compile(r"[+\-\u2212]?0[0-9]")


def _grammar(point: str, whole: str) -> re.Pattern[str]:
    return re.compile(rf"[+\-\u2212]?(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+){_EXPONENT}")


def _grouped(marks: str) -> str:
    return rf"[0-9]+|[1-9][0-9]{{0,2}}([{marks}])[0-9]{{3}}(?:\1[0-9]{{3}})*"


_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_GRAMMARS = {
    None: _grammar(r"\.", "[0-9]+"),
    ".": _grammar(r"\.", f"{_grouped(',' + _SPACERS)}|{_LAKHS}"),
    ",": _grammar(",", _grouped("." + _SPACERS)),
}
_TO_PLAIN: dict[DecimalMark, Mapping[int, int | None]] = {
    None: str.maketrans("\u2212", "-"),
    ".": str.maketrans("\u2212", "-", "," + _SPACERS),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACERS),
}
_TIDY_LINES = re.compile(
    r"(?:(?:-?(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]++)?+(?:e[+-]?[0-9]{1,2})?+)?\n)*+"
)


def read_numeral(text: str, mark: DecimalMark) -> float | None:
    """The number that folded text spells (perhaps infinite), or None if it spells none."""
    if _GRAMMARS[mark].fullmatch(text):
        return float(text.translate(_TO_PLAIN[mark]))
    return float(text) if _INFINITY.fullmatch(text) else None


def is_identifier(numeral: str) -> bool:
    """True if reading these digits as a number would lose some of them."""
    if _LEADING_ZERO.match(numeral):
        return True
    digits = numeral.lstrip("+-\u2212")
    is_integer = digits.isascii() and digits.isdigit()
    return is_integer and (len(digits) > 16 or int(digits) > LARGEST_EXACT)


def read_tidy_numerals(texts: list[str]) -> Floats | None:
    """Many texts at once, if each is blank or a finite number just as a program would print it."""
    try:
        lines = "\n".join(texts) + "\n"
    except TypeError:
        return None
    if not _TIDY_LINES.fullmatch(lines) or lines.count("\n") != len(texts):
        return None
    numbers = (float(text) if text else math.nan for text in texts)
    return np.fromiter(numbers if "" in texts else map(float, texts), np.float64, len(texts))
