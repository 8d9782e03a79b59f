"""From a table and its options to a model, with its scores and warnings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from cattree.data.derived import Derived
from cattree.data.heap import LONG_TABLE, release_freed_memory
from cattree.data.hints import mostly_distinct
from cattree.data.names import with_names
from cattree.data.reading import TrainingSet, read_training
from cattree.errors import InputError
from cattree.evaluation.checks import score_warnings
from cattree.evaluation.diagnostics import diagnose
from cattree.evaluation.held_out import measure
from cattree.evaluation.metrics import scores_of
from cattree.explain.contributions import importances_of
from cattree.explain.effects import effects_of
from cattree.fitting import Progress, fit_and_measure
from cattree.learning.calibration import calibrate
from cattree.learning.encoding_plan import check_names
from cattree.learning.monotone import check_monotone
from cattree.learning.problem import Problem
from cattree.learning.profiling import make_profile, watched_features
from cattree.learning.sample import TrainingRows
from cattree.learning.unused import without_unused
from cattree.limits import Limits
from cattree.model import Model
from cattree.option_errors import describe_errors, suggests_options
from cattree.params import (
    BOOSTING_OPTIONS,
    TREE_OPTIONS,
    Label,
    Params,
    TrainOptions,
    task_conflict,
)
from cattree.runtime.threads import threads_for
from cattree.scoring.predictor import Predictor
from cattree.storage.trained import Trained

_LARGE_TABLE = 20_000


@suggests_options
def train(
    data: Any,
    *,
    target: str,
    validation_rows: Any = None,
    task: str = "auto",
    positive_class: Label | None = None,
    features: list[str] | None = None,
    ignore: list[str] | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    time: str | None = None,
    group: str | None = None,
    types: dict[str, str] | None = None,
    missing_values: list[Label] | dict[str, list[Label]] | None = None,
    decimal: str | None = None,
    params: dict[str, Any] | None = None,
) -> Model:
    """Train on a list of dicts, a dict of columns, or a pandas, Polars or Arrow table.

    The keywords are the fields of `POST /train`.
    """
    fields = {
        "task": task,
        "positive_class": positive_class,
        "features": features,
        "ignore": ignore,
        "weight": weight,
        "exposure": exposure,
        "time": time,
        "group": group,
        "types": types,
        "missing_values": missing_values,
        "decimal": decimal,
        "params": params,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    return fit(data, parse_options({"target": target, **given}), validation=validation_rows)


def parse_options(fields: dict[str, Any]) -> TrainOptions:
    """Options as a Python caller gives them."""
    try:
        return TrainOptions.model_validate(_plain(with_names(fields)))
    except ValidationError as error:
        raise InputError("invalid_params", describe_errors(error, TrainOptions)) from None


def _plain(value: Any) -> Any:
    """Tuples and numpy's arrays and numbers, as the JSON that the options are declared in."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def fit(
    data: Any,
    options: TrainOptions,
    *,
    validation: Any = None,
    limits: Limits | None = None,
    progress: Progress = lambda stage, done: None,
) -> Model:
    """`progress` is told the share of all that is done, from any thread and not always in order."""
    progress("reading", 0.0)
    _refuse(options.conflict(has_validation_rows=validation is not None))
    table = read_training(data, options, limits or Limits())
    release_freed_memory(len(table.examples.y))
    params = options.params if table.target.classes else options.regression_params()
    problem = make_problem(table, params)
    examples, target = table.examples, table.target
    if validation is None and (need := options.params.validation_need()) and len(examples.y) < 2:
        _refuse(f"{need} needs validation rows, and one row cannot be split.")

    fitted, held_out = fit_and_measure(problem, table, validation, progress)
    final, is_listed = fitted.fit, options.params.encoding.combinations != "auto"
    watched = watched_features(fitted.schema)
    schema, predictor = without_unused(
        fitted.schema, final.predictor, watched, keep_combinations=is_listed
    )
    kept = final._replace(predictor=predictor)
    measurement = held_out and measure(target, held_out, len(examples.y), problem.random("blocks"))
    problem = replace(problem, columns=fitted.schema.features)
    trained = Trained(
        schema,
        target,
        predictor,
        _reported(problem, final.params, predictor),
        {
            "held_out": measurement and measurement.scores,
            "validation": final.validation and scores_of(target, *final.validation),
        },
        {"curve": final.curve, **diagnose(target, held_out and held_out[:2], final.validation)},
        table.warnings,
        "",  # the fingerprint, which follows
        time=table.time,
        group=table.group,
        calibration=None if target.classes else calibrate(problem, examples, held_out, schema),
        profile=make_profile(
            table, fitted.scores, schema, kept, held_out, problem.random("profile")
        ),
    )
    with ThreadPoolExecutor(1) as pool:
        if problem.threads > 1 and len(examples.y) < LONG_TABLE:
            pool.submit(lambda: table.sha256)  # which is cached
        importances, random = importances_of(trained), problem.random("checks")
        doubts = score_warnings(table, options, importances, measurement, random)
        doubts += mostly_distinct(table.schema, examples.codes, importances)
        seen = TrainingRows(examples, table.schema.features, fitted.scores)
        unseen = held_out and TrainingRows(held_out.examples, problem.columns, fitted.scores)
        random = problem.random("effects")
        effects = effects_of(trained, importances, seen, unseen, table.texts, random)
    release_freed_memory(len(examples.y))  # The fingerprint reads whole columns.
    warnings = table.warnings + doubts
    return Model(replace(trained, warnings=warnings, effects=effects, data_sha256=table.sha256))


def make_problem(table: TrainingSet, params: Params) -> Problem:
    """Check the options against the table, and put the two together."""
    _refuse(task_conflict(params, table.target.task))
    fraction = params.validation_fraction
    if fraction is None:
        fraction = 0.1 if len(table.examples.y) >= _LARGE_TABLE else 0.15
    problem = Problem(
        table.schema.features,
        len(table.target.classes or ()),
        params,
        threads_for(params.threads),
        fraction,
        lambda done: None,
        positive=table.target.positive,
    )
    check_names(problem)
    check_monotone(table, params)
    return problem


def _refuse(conflict: str | None) -> None:
    if conflict:
        raise InputError("invalid_params", conflict)


def _reported(problem: Problem, params: Params, predictor: Predictor) -> dict[str, Any]:
    """The options as used. Threads are left out, as they change nothing in the model."""
    foreign = BOOSTING_OPTIONS if params.algorithm == "tree" else TREE_OPTIONS
    reported = params.model_dump(exclude={"threads", *foreign})
    reported["validation_fraction"] = problem.validation_fraction
    if params.derive is not False:
        used = {feature.kind for feature in problem.columns if isinstance(feature, Derived)}
        reported["derive"] = sorted(used)
    reported["encoding"]["combinations"] = [
        [problem.columns[column].name for column in source.columns]
        for source in predictor.encoders.sources
        if len(source.columns) > 1
    ]
    return reported
