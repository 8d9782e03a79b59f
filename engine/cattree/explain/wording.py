"""Labels, names and numbers as text that is safe and easy to read."""

import json
import re
from collections.abc import Iterable, Sequence

from cattree.params import Label

_LONGEST_LABEL = 80
# Controls, line breaks, overrides of the writing direction, and what XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def label_text(label: Label) -> str:
    """A class or category on one line, spelt as in JSON but without quotes."""
    text = printable(label) if isinstance(label, str) else json.dumps(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def class_text(label: Label) -> str:
    """A class among figures, where one that is a number would pass for a figure."""
    text = label_text(label)
    return text if any(map(str.isalpha, text)) else f"class {text}"


def number_text(number: float | None, digits: int = 4) -> str:
    """Rounded for reading, without an exponent at everyday sizes."""
    if number is None:
        return "undefined"
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:.{digits}g}"


def counted(number: float, noun: str, plural: str | None = None) -> str:
    text = number_text(number)
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def joint_name(names: Iterable[str]) -> str:
    """The name of a combination."""
    return " × ".join(names)


def either(items: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
