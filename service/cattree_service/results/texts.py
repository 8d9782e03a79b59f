"""Arrays as the cells of CSV that a spreadsheet will not run, and as JSON values.

Arrow writes the common cases, and Python is given only the distinct values that need care.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cattree.internal.tables import as_table, by_row
from cattree_service.results.columns import COMPUTED
from cattree_service.results.values import JSON, encodable, json_text

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?\s*")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_STRING_OR_INFINITY = re.compile(r'("(?:[^"\\]|\\.)*")|Infinity')
# For Arrow's regular expressions.
_MAY_NEED_CARE_IN_CSV = r'^[^\pL\pN]|[",\r\n]'
_NEEDS_ESCAPES = r'["\\\x00-\x1f]'


def csv_cell(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show what it would otherwise run as a formula."""
    if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_cells(array: Any, field: Any) -> Any:
    texts = plain_texts(array, field)
    if not _is_simple(array, field):
        odd = pc.match_substring_regex(texts, _MAY_NEED_CARE_IN_CSV)
        texts = _replace(texts, odd, texts, csv_cell)
    return texts.fill_null("")


def plain_texts(array: Any, field: Any) -> Any:
    """Text as it is, and any other value as JSON."""
    if array.type == pa.string():
        return array
    texts = json_values(array, field)
    if _is_simple(array, field):
        return texts
    return _replace(texts, pc.starts_with(texts, '"'), texts, lambda t: encodable(json.loads(t)))


def json_values(array: Any, field: Any) -> Any:
    """Null stays null."""
    if array.type == JSON:
        return array.storage
    if array.type == pa.string():
        quoted = pc.binary_join_element_wise('"', array, '"', "")
        return _replace(quoted, pc.match_substring_regex(array, _NEEDS_ESCAPES), array, json_text)
    if _is_simple(array, field):
        texts = array.cast(pa.string())
        if field.metadata != COMPUTED:
            return texts
        # With a point, so that no reader takes the column for one of integers.
        is_whole = pc.equal(array, pc.floor(array))
        return _replace(texts, is_whole, texts, lambda text: repr(float(text)))
    if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
        return _spelt(array)
    encoded = array.dictionary_encode()
    return _spelt(encoded.dictionary).take(encoded.indices)


def strict_json_values(array: Any, field: Any) -> Any:
    """JSON has no `Infinity`. It has 1e999, which a reader of floats takes for that."""
    texts = json_values(array, field)
    if array.type == pa.string() or _is_simple(array, field):
        return texts
    spell = partial(_STRING_OR_INFINITY.sub, lambda found: found[1] or "1e999")
    return _replace(texts, pc.match_substring(texts, "Infinity"), texts, spell)


def _is_simple(array: Any, field: Any) -> bool:
    """Whether Arrow's own text is right in every format."""
    kind = array.type
    return (
        pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null()) or field.metadata == COMPUTED
    )


def _spelt(array: Any) -> Any:
    values = by_row(as_table(pa.table({"values": array})).column("values"))
    return pa.array([None if value is None else json_text(value) for value in values], pa.string())


def _replace(texts: Any, where: Any, source: Any, spell: Callable[[str], str]) -> Any:
    if not where.true_count:
        return texts
    where = where.fill_null(False)
    odd = source.filter(where).dictionary_encode()
    spelt = pa.array(map(spell, odd.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(texts, where, spelt.take(odd.indices))
