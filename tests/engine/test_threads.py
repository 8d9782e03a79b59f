"""Work done ahead on a second thread looks like a plain loop."""

import pytest

from cattree.runtime.threads import map_ahead


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("size", [0, 1, 2, 9])
def test_results_come_in_order(size, threads):
    assert list(map_ahead(str, range(size), threads)) == [str(item) for item in range(size)]


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_waits_for_its_turn(threads):
    results = map_ahead(int, ["1", "two", "three"], threads)
    assert next(results) == 1
    with pytest.raises(ValueError, match="two"):
        next(results)
