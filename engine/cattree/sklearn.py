"""scikit-learn estimators that take raw categories. They need the extra `cattree[sklearn]`."""

# scikit-learn ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any

import warnings
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cattree.data.cells import Floats, from_array
from cattree.data.reading import read_training
from cattree.data.sources.frames import open_frame
from cattree.data.sources.table import Columns, Table
from cattree.errors import InputError
from cattree.learning.encoding_plan import EncodingDefaults, plan_encoding
from cattree.learning.ordered_encoders import OrderedEncoders
from cattree.learning.row_orders import in_time_order
from cattree.limits import Limits
from cattree.results import Prediction
from cattree.storage.model_file import encoder_from_plain, encoder_to_plain
from cattree.training import make_problem, parse_options, train

__all__ = ["CatTreeClassifier", "CatTreeEncoder", "CatTreeRegressor"]

Types = dict[str, str] | str | None
_EVERY_CATEGORY = EncodingDefaults(
    encode_above=0, prior_weights=(1.0,), counter=False, permutations=1, combinations_per_size=0
)


class _Estimator(BaseEstimator):
    """Turns scikit-learn's X, whose columns go by position, into a table with names."""

    types: Types
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _input_names(self) -> list[str]:
        numbered = (f"x{position}" for position in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _table(self, X: Any, *, reset: bool = False) -> Table:
        if (frame := open_frame(X)) is not None:
            n_rows, fetch = frame.n_rows, frame.fetch
        else:
            # numpy would turn a list's numbers and NaNs into text if any value were text.
            dtype = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
            n_rows, fetch = len(X), lambda position: from_array(X[:, position])
        validate_data(self, X, reset=reset, skip_check_array=True)
        return Columns(self._input_names(), n_rows, fetch)

    def _training(
        self, X: Any, y: NDArray[Any], sample_weight: Any = None, groups: Any = None
    ) -> tuple[Table, dict[str, Any]]:
        """X with the target, weights and groups beside it, and the options that name them."""
        check_consistent_length(X, y, sample_weight, groups)
        table = self._table(X, reset=True)
        names = list(table.names)
        types = dict.fromkeys(names, self.types) if isinstance(self.types, str) else self.types
        options: dict[str, Any] = {"features": names, "types": types or {}}
        beside = {}
        for option, values in (("target", y), ("weight", sample_weight), ("group", groups)):
            if values is not None:
                name = option
                while any(name == taken.strip() for taken in names):
                    name += "_"
                options[option], beside[name] = name, from_array(column_or_1d(values))
        labels = [*names, *beside]

        def fetch(position: int) -> Any:
            name = labels[position]
            return beside[name] if name in beside else table.column(name)

        return Columns(labels, table.n_rows, fetch), options

    def _flat_target(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(y, warn=True)
        return np.asarray(check_array(y, dtype=None, ensure_2d=False, input_name="y"))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


class _Learner(_Estimator):
    def __init__(
        self,
        *,
        algorithm: str = "tree",
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_samples_leaf: float | None = None,
        n_trees: int | None = None,
        learning_rate: float | None = None,
        params: dict[str, Any] | None = None,
        types: Types = None,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.min_samples_leaf = min_samples_leaf
        self.n_trees = n_trees
        self.learning_rate = learning_rate
        self.params = params
        self.types = types
        self.random_state = random_state

    def _fit(self, X: Any, y: NDArray[Any], sample_weight: Any, groups: Any, task: str) -> Self:
        table, options = self._training(X, y, sample_weight, groups)
        keywords = self.get_params(deep=False)
        del keywords["params"], keywords["types"], keywords["random_state"]
        if (exposure := keywords.pop("exposure", None)) is not None:
            if not isinstance(exposure, str):
                raise InputError(
                    "invalid_params",
                    'exposure must be the name of a column of X, such as "years" or "x2".',
                )
            options["features"] = [name for name in options["features"] if name != exposure]
            options["exposure"] = exposure
        given = {name: value for name, value in keywords.items() if value is not None}
        params = {**given, "seed": self._seed(), **(self.params or {})}
        self.model_ = train(table, task=task, params=params, **options)
        return self

    def _predict(self, X: Any, interval: float | None = None) -> Prediction:
        check_is_fitted(self, "model_")
        answer = self.model_.predict(self._table(X), interval=interval)
        for found in answer.warnings:
            if found.code == "missing_exposure":  # or rates would pass for totals
                warnings.warn(found.message, stacklevel=3)
        return answer

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        check_is_fitted(self, "model_")
        shares = self.model_.importances
        return np.array([shares.get(name, 0.0) for name in self._input_names()])


class CatTreeClassifier(ClassifierMixin, _Learner):
    """A tree, or boosted trees, for classes.

    Keywords left at None are chosen from the table's shape. `params` takes any option of
    `cattree.train`'s `params`, and overrides the keywords. `types` maps columns to their types, or
    gives one type for all; the columns of an array are "x0", "x1" and so on. The fitted
    `cattree.Model` is `model_`, and its classes are positions in `classes_`.

    `groups` in `fit` gives each row's group, as `group` does in `cattree.train`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y = self._flat_target(y)
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        return self._fit(X, positions, sample_weight, groups, "classification")

    def predict(self, X: Any) -> NDArray[Any]:
        positions = np.array(self._predict(X).predictions, dtype=np.intp)
        return np.asarray(self.classes_[positions])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        answer = self._predict(X)
        # A class whose rows all had zero weight is unknown to the model.
        probabilities = np.zeros((len(answer.predictions), len(self.classes_)))
        probabilities[:, np.array(answer.classes, dtype=np.intp)] = answer.probabilities
        return probabilities


class CatTreeRegressor(RegressorMixin, _Learner):
    """A tree, or boosted trees, for a quantity. The keywords are those of CatTreeClassifier.

    `exposure` names a column of X, as in `cattree.train`, so it follows the rows through a search.
    """

    exposure: str | None = None  # for a pickle of release 0.1.0

    def __init__(
        self,
        *,
        algorithm: str = "tree",
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_samples_leaf: float | None = None,
        n_trees: int | None = None,
        learning_rate: float | None = None,
        params: dict[str, Any] | None = None,
        types: Types = None,
        random_state: Any = 0,
        exposure: str | None = None,
    ) -> None:
        super().__init__(
            algorithm=algorithm,
            max_depth=max_depth,
            max_leaves=max_leaves,
            min_samples_leaf=min_samples_leaf,
            n_trees=n_trees,
            learning_rate=learning_rate,
            params=params,
            types=types,
            random_state=random_state,
        )
        self.exposure = exposure

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        return self._fit(X, self._flat_target(y), sample_weight, groups, "regression")

    @overload
    def predict(self, X: Any, interval: None = None) -> Floats: ...

    @overload
    def predict(self, X: Any, interval: float) -> tuple[Floats, Floats]: ...

    def predict(self, X: Any, interval: float | None = None) -> Floats | tuple[Floats, Floats]:
        """With an `interval` such as 0.9, each row's low and high end follow the predictions."""
        answer = self._predict(X, interval)
        predictions = np.array(answer.predictions, dtype=np.float64)
        return predictions if answer.intervals is None else (predictions, answer.intervals)

    def predict_quantiles(self, X: Any) -> Floats:
        """Rows by the levels of `params["quantiles"]`, in ascending order."""
        if (quantiles := self._predict(X).quantiles) is None:
            raise ValueError("The model has no quantiles. Fit it with params={'quantiles': [...]}.")
        return quantiles


class CatTreeEncoder(TransformerMixin, _Estimator):
    """Replaces categorical columns by statistics of the target, after the other columns.

    `fit_transform` gives each row its ordered values, which come from earlier rows only and never
    see its own label. So it differs from `fit` followed by `transform`, and it is the one to train
    on. The keywords are those of `params.encoding`, and `task` and `types` those of training.
    With `groups` in `fit`, a row's values use no label of its own group.
    """

    def __init__(
        self,
        *,
        encoders: list[dict[str, Any]] | None = None,
        combinations: list[list[str]] | None = None,
        target_borders: int | None = None,
        shuffle: bool = True,
        counter_mode: str = "SkipTest",
        task: str = "auto",
        types: Types = None,
        random_state: Any = 0,
    ) -> None:
        self.encoders = encoders
        self.combinations = combinations
        self.target_borders = target_borders
        self.shuffle = shuffle
        self.counter_mode = counter_mode
        self.task = task
        self.types = types
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> NDArray[np.float64]:
        table, roles = self._training(X, self._flat_target(y), groups=groups)
        keywords = ("encoders", "target_borders", "shuffle", "counter_mode")
        encoding = {name: getattr(self, name) for name in keywords}
        encoding["combinations"] = self.combinations or []
        params = {"seed": self._seed(), "encoding": encoding, "derive": False}
        options = parse_options({**roles, "task": self.task, "params": params})
        training = read_training(table, options, Limits())
        examples = in_time_order(training.examples, options.params)
        if len(examples.y) < table.n_rows:
            raise InputError("invalid_value", "Every row needs a target, but y has missing values.")
        problem = make_problem(training, options.params)
        planned = plan_encoding(problem, examples, _EVERY_CATEGORY)
        ordered = OrderedEncoders(
            problem, options.params.model_copy(update={"encoding": planned}), examples
        )
        self._schema, self._encoders = training.schema, ordered.encoders
        self._kept = ordered.native
        self.warnings_ = training.warnings
        encodings = (ordered.values(source, 0) for source in range(len(self._encoders.sources)))
        features = [
            *examples.codes.select(self._kept),
            *(own for each in encodings for own in each),
        ]
        return np.column_stack(features)

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "warnings_")
        features = self._encoders.features(self._schema.read(self._table(X))[0])
        return np.concatenate([features[self._kept], features[self.n_features_in_ :]]).T

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the plain form of a model file, and no private class."""
        state = dict(super().__getstate__())
        if "_encoders" in state:
            plain = encoder_to_plain(self._schema, self._encoders)
            state.update({f"_{name}": part for name, part in plain.items()})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_encoders" in state:
            plain = {name: state.pop(f"_{name}") for name in ("format", "schema", "encoders")}
            state["_schema"], state["_encoders"] = encoder_from_plain(plain)
        super().__setstate__(state)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self, "warnings_")
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        statistics = self._encoders.statistics
        labels = [s.type if s.level is None else f"{s.type}{s.level}" for s in statistics]
        if len(set(labels)) < len(labels):
            labels = [f"{label}_{position}" for position, label in enumerate(labels)]
        sources = ["+".join(names[list(source.columns)]) for source in self._encoders.sources]
        encoded = [f"{source}_{label}" for source in sources for label in labels]
        return np.array([*names[self._kept], *encoded], dtype=object)
