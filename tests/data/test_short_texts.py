"""The kernel that numbers short texts, against Arrow's own dictionary encoding."""

import numpy as np
import pyarrow as pa
import pytest

from cattree.data.sources.short_texts import number_short_texts

pytestmark = pytest.mark.kernel


def random_texts(random, n_texts, n_rows):
    """Alike but for one letter or their length, at every size that the kernel takes."""
    letters = ["a", "a", "a", "b", "\0", "é"]
    texts = [
        "".join(letters[at] for at in random.integers(6, size=random.integers(33)))
        for _ in range(n_texts)
    ]
    texts = [text.encode()[:32].decode(errors="ignore") for text in texts]
    texts += [None] * int(random.integers(2))
    return [texts[at] for at in random.integers(len(texts), size=n_rows)]


@pytest.mark.parametrize("seed", range(30))
def test_it_finds_what_arrow_finds(seed):
    random = np.random.default_rng(seed)
    texts = random_texts(random, random.choice([1, 5, 900]), random.choice([1, 20, 3000]))
    kind = [pa.string(), pa.large_string(), pa.string_view()][seed % 3]
    array = pa.array(texts, kind)[random.integers(min(len(texts), 12)) :]
    found, expected = number_short_texts(array), array.cast(pa.string()).dictionary_encode()
    assert found.values == expected.dictionary.to_pylist()
    assert found.index.tolist() == expected.indices.fill_null(-1).to_pylist()


@pytest.mark.parametrize(
    ("texts", "values", "index"), [([None, None], [], [-1, -1]), (["", None], [""], [0, -1])]
)
def test_a_column_may_have_no_bytes(texts, values, index):
    found = number_short_texts(pa.array(texts, pa.string()))
    assert (found.values, found.index.tolist()) == (values, index)


@pytest.mark.parametrize("texts", [["a", "b" * 33], [str(number) for number in range(1025)]])
def test_long_or_many_texts_are_left_to_arrow(texts):
    assert number_short_texts(pa.array(texts)) is None
