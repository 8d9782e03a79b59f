"""Finding words well enough to tell prose and phrases from codes, in any script."""

import re

_EXAMINED = 1000  # characters
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, which put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f\U00020000-\U0003ffff"
_PUNCTUATION = r"\s!-/:-@\[-`{-~\u2010-\u206f\u3000-\u303f"
# Not \w, which would cut a word at each of its combining marks.
_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[^{_UNSPACED}{_PUNCTUATION}]+")
_LETTER = re.compile(r"[^\W\d]")
_DIGIT = re.compile(r"\d")


def words_of(text: str) -> list[str]:
    """The first words, in lower case. Two characters of a script without spaces count as one."""
    words = filter(_LETTER.search, _WORD.findall(text := text[:_EXAMINED].lower()))
    # With no space around them, pieces that hold digits are parts of an id.
    return list(words) if " " in text else [word for word in words if not _DIGIT.search(word)]
