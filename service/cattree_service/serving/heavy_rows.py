"""The steps of a heavy request with rows, which run in a `ComputeProcess`.

The model is named in the body, so the API process can fetch it only after the first step.
"""

from pathlib import Path

from cattree_service.bodies.sizes import TableLimits
from cattree_service.serving.loaded import Asked
from cattree_service.serving.reading import WORTH_READING_BY_COLUMN, read_request
from cattree_service.serving.scoring import Answerer, Data, Request, answer_json
from cattree_service.settings import Settings

_kept_rows: list[Data] = []


def read_and_keep(settings: Settings, text: bytes, shape: type[Request]) -> Request:
    """The request without its rows, which stay in this process for `answer_kept`."""
    _kept_rows.clear()
    limits, by_column = TableLimits.for_prediction(settings), len(text) > WORTH_READING_BY_COLUMN
    request, rows = read_request(limits, text, shape, by_column=by_column)
    if rows is None:
        return request
    _kept_rows.append(rows)
    return request.model_copy(update={"rows": []})


def answer_kept(
    settings: Settings, loaded: Asked, request: Request, answerer: Answerer[Asked, Request]
) -> bytes:
    return answer_json(settings, loaded, _kept_rows.pop(), request, answerer)


def answer_dataset(
    settings: Settings,
    loaded: Asked,
    path: Path,
    request: Request,
    answerer: Answerer[Asked, Request],
) -> bytes:
    from cattree_service import tables  # It is slow to import, and few requests need it.

    table = tables.load(path, settings.training_limits)
    return answer_json(settings, loaded, table, request, answerer)
