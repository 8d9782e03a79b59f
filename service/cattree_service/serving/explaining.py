"""Explaining rows, for /explain and for the report's form."""

from functools import partial

from cattree.results import Explanation
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import Data, PredictRequest, check_answer, count_rows
from cattree_service.settings import Settings


def explain_within_limits(
    settings: Settings, loaded: Loaded, data: Data, request: PredictRequest
) -> Explanation:
    model, mode, check_size = loaded.model, request.counter_mode, partial(check_answer, settings)
    n_rows = count_rows(data)
    check_size(model.explanation_size(n_rows) + (2 * n_rows if request.interval else 0))
    rows = model.read(data, strict=request.strict)
    prediction = model.score(rows, mode, loaded.threshold_for(request.threshold), request.interval)
    return model.explain_scored(data, rows, prediction, mode, check_size)
