"""A row that is tried in the report: what its form sent, and what came of it."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError

from cattree.errors import CattreeError
from cattree.internal.serving import ServedModel
from cattree.results import Explanation
from cattree_service.http.parameters import TreeChoice
from cattree_service.problems import Problem
from cattree_service.serving.explaining import explain_within_limits
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import PredictRequest
from cattree_service.settings import Settings
from cattree_service.web.answer import INTERVAL, answer_of
from cattree_service.web.form import MOST_FIELDS, Field, fields_of


@dataclass(frozen=True)
class Trial:
    choice: TreeChoice
    """The tree to show. The form carries it, as the tree's controls carry the row."""
    sent: dict[str, str] = field(default_factory=dict)
    explanation: Explanation | None = None
    threshold: float | None = None
    error: str | None = None

    def fields(self, model: ServedModel) -> list[Field]:
        """The exposure, and the columns that some split reads."""
        shares, fields = model.importances, fields_of(model, self.sent)
        used = [each for each in fields if each.is_exposure or shares[each.column.name]]
        return used[:MOST_FIELDS]

    def leaves(self) -> set[int]:
        paths = self.explanation and self.explanation.paths
        return {path["leaf"] for path in paths[0]} if paths else set()

    def answer(self, model: ServedModel) -> dict[str, Any] | None:
        return answer_of(model, self.explanation, self.threshold) if self.explanation else None


def try_row(settings: Settings, loaded: Loaded, form: bytes) -> Trial:
    choice, names = TreeChoice.model_validate({}), TreeChoice.model_fields
    try:
        most = MOST_FIELDS + len(names)
        sent = dict(parse_qsl(form.decode(), errors="strict", max_num_fields=most))
    except ValueError:
        return Trial(choice, error=f"The form must be UTF-8, with at most {MOST_FIELDS} fields.")
    try:
        choice = TreeChoice.model_validate({name: sent.get(name, 0) for name in names})
    except ValidationError:
        return Trial(choice, sent, error="A tree and a node are whole numbers, from 0 up.")
    try:
        row = {each.column.name: each.value for each in fields_of(loaded.model, sent)}
        interval = INTERVAL if loaded.model.has_interval(INTERVAL) else None
        fields = {"model": loaded.name, "rows": [row], "interval": interval}
        request = PredictRequest.model_validate(fields)
        explanation = explain_within_limits(settings, loaded, [row], request)
        return Trial(choice, sent, explanation, loaded.threshold)
    except (CattreeError, Problem) as refusal:
        return Trial(choice, sent, error=refusal.detail)
