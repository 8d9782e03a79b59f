"""Counting a body's punctuation, against parsing it."""

import json
import random

import pytest

from cattree.data.sources.json_scan import outline_of

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("seed", range(20))
def test_an_outline_counts_what_parsing_would_build(seed):
    draw = random.Random(seed)

    def text():
        return "".join(draw.choices('\\"{}[],:aé', k=draw.randrange(20)))

    rows = [
        {text(): draw.choice([text(), 1, None, [text()], {}]) for _ in range(draw.randrange(5))}
        for _ in range(draw.randrange(1, 30))
    ]
    found = outline_of(json.dumps({"model": text(), "rows": rows}).encode())
    values = [value for row in rows for value in row.values()]
    nested = sum(isinstance(value, list | dict) for value in values)
    assert (found.rows, found.cells, found.nested) == (len(rows), len(values), nested)
