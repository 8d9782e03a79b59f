"""Explaining rows, for /explain and for the report's form."""

from functools import partial

from cattree.results import Explanation
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import Data, ModelRequest, check_answer, count_rows
from cattree_service.settings import Settings


def explain_within_limits(
    settings: Settings, loaded: Loaded, data: Data, request: ModelRequest
) -> Explanation:
    model, mode, check_size = loaded.model, request.counter_mode, partial(check_answer, settings)
    check_size(model.explanation_size(count_rows(data)))
    codes, warnings = model.read(data, strict=request.strict)
    prediction = model.score(codes, warnings, mode, request.threshold)
    return model.explain_scored(data, codes, prediction, mode, check_size)
