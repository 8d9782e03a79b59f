"""All that training produces, and that a model file holds."""

from dataclasses import dataclass
from typing import Any

from cattree.data.schema import Schema
from cattree.data.target import Target
from cattree.errors import Notice
from cattree.results import Effect, TrainingMetrics
from cattree.scoring.intervals import Calibration
from cattree.scoring.predictor import Predictor
from cattree.scoring.profile import Profile
from cattree.text.score import TextScore

_BYTES_A_CATEGORY = 300  # its label, and its entries in the dictionaries that find it
_BYTES_A_HISTOGRAM = 4000  # with the labels of its bins
_SERVING_FACTOR = 4  # hash tables and the batch scorer come on top of the stored arrays


@dataclass(frozen=True)
class Trained:
    schema: Schema
    target: Target
    predictor: Predictor
    params: dict[str, Any]
    metrics: TrainingMetrics
    diagnostics: dict[str, Any]  # plain lists, for the report's charts
    warnings: list[Notice]
    data_sha256: str
    time: str | None = None  # the columns that the training rows were split by
    group: str | None = None
    recounted: bool = True  # format 1 kept the nodes' figures from the growth of the trees
    calibration: Calibration | None = None  # a regression's, unless it is of format 1
    profile: Profile | None = None  # unless it is of format 1
    effects: list[Effect] | None = None  # unless it is of format 1

    @property
    def nbytes(self) -> int:
        sources = self.predictor.encoders.sources
        arrays = [*self.predictor.forest, *(a for s in sources for a in (s.cells, s.tallies))]
        if calibration := self.calibration:
            arrays += [calibration.predictions, calibration.errors, calibration.weights]
        n_categories = sum(len(column.categories) for column in self.schema.columns)
        ranks = 2 * len(self.predictor.encoders.statistics) * sum(len(s.tallies) for s in sources)
        stored = sum(array.nbytes for array in arrays)
        scores = (each for each in self.schema.derived if isinstance(each, TextScore))
        stored += sum(score.hashes.nbytes + score.weights.nbytes for score in scores)
        profile = _BYTES_A_HISTOGRAM * len(self.profile.histograms) if self.profile else 0
        return _SERVING_FACTOR * stored + ranks + profile + _BYTES_A_CATEGORY * n_categories
