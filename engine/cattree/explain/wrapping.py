"""Wrapping text to a width, from estimates of its characters' widths."""

import re
import unicodedata

_NARROW, _WIDE = frozenset(" !'(),./:;I[]fijlrt|"), frozenset("%@MWmw…")


def text_width(text: str) -> float:
    """In ems. Generous, since the reader's font is not known."""
    return sum(map(_character_width, text))


def wrap(text: str, width: float, most_lines: int) -> list[str]:
    """Break at spaces, and inside a word that is longer than a line."""
    lines, used = [""], 0.0
    for word in re.findall(r"\S+\s*", text):
        for piece in [word] if text_width(word.rstrip()) <= width else word:
            if used + text_width(piece.rstrip()) > width:
                if len(lines) == most_lines:
                    return [*map(str.rstrip, lines[:-1]), lines[-1][:-1] + "…"]
                lines.append("")
                used = 0.0
            lines[-1] += piece
            used += text_width(piece)
    return [line.rstrip() for line in lines]


def _character_width(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    if character in _WIDE or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in _NARROW:
        return 0.38
    if character in "<=>+×":
        return 0.84
    return 0.73 if character.isupper() else 0.62
