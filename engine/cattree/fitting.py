"""Measuring a fit on held-out rows, and then fitting all the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cattree.boosting.learner import fit_boosting
from cattree.calendar_choice import failing_calendar_parts
from cattree.data.heap import frugal_threads, release_freed_memory
from cattree.data.reading import Examples, TrainingSet, read_examples
from cattree.data.schema import Schema
from cattree.errors import InputError
from cattree.evaluation.held_out import HeldOut, best_constant
from cattree.learning.balance import balanced
from cattree.learning.folds import Fold, FoldRows, held_out_folds
from cattree.learning.monotone import unordered_features
from cattree.learning.problem import Fit, Problem
from cattree.learning.recount import recount
from cattree.learning.row_orders import in_time_order
from cattree.learning.text_scores import FittedScores, TextScorer, with_features
from cattree.learning.widening import widened
from cattree.losses.links import LOG
from cattree.results import Stage
from cattree.single_tree.learner import fit_tree

Progress = Callable[[Stage, float], None]


class Fitted(NamedTuple):
    schema: Schema  # with the text scores
    scores: FittedScores
    fit: Fit


def fit_and_measure(
    problem: Problem, table: TrainingSet, validation: Any, progress: Progress
) -> tuple[Fitted, HeldOut | None]:
    """The fit to keep, and held-out rows with the answers of fits that never saw them."""
    if unordered := unordered_features(problem.columns, problem.params.monotone):
        problem, examples = problem.without(unordered), table.examples.without(unordered)
        table = replace(table, schema=table.schema.without(unordered), examples=examples)
    examples = in_time_order(table.examples, problem.params)
    folds = held_out_folds(problem, examples)
    if table.time is not None:
        seen = examples.take(folds[0].train) if folds else examples
        failing = failing_calendar_parts(problem, seen)
        problem, examples = problem.without(failing), examples.without(failing)
        table = replace(table, schema=table.schema.without(failing))
    fitter = _Fitter(problem, table, validation)

    def in_stage(stage: Stage, start: float, stop: float) -> Problem:
        progress(stage, start)
        return replace(problem, progress=partial(progress, stage)).during(start, stop)

    earlier, held_out = None, None
    if folds:
        measuring = replace(in_stage("measuring", 0.05, 0.6), is_draft=True)
        earlier, held_out = _measure(measuring, fitter, examples, folds)
    fitting = in_stage("fitting", 0.6 if folds else 0.05, 0.95)
    # Choices such as the number of trees do not carry over from a fit on so few of the rows.
    has_few_rows = bool(folds) and len(folds[0].train) < len(examples.y) / 2
    del folds  # Their row numbers would add to the peak of memory.
    if has_few_rows:
        earlier = fitter.fit(replace(fitting, is_draft=True).during(0, 0.8), examples, None)
        fitting = fitting.during(0.8, 1)
    final = fitter.fit(fitting, examples, earlier)
    problem = replace(problem, columns=final.schema.features)
    counted = recount(problem, final.fit, final.scores.as_predicted(examples))
    release_freed_memory(len(examples.y))
    if held_out:
        counted, held_out = widened(problem, counted, held_out)
    return final._replace(fit=counted), held_out


class _Fitter:
    """Fits the text scores, and then the trees, to any rows of one training set."""

    def __init__(self, problem: Problem, table: TrainingSet, validation: Any) -> None:
        self._table, self._validation, self.target = table, validation, table.target
        self._validation_rows = self._read_validation(table.schema)
        self._scorer = TextScorer(problem, table)

    def fit(self, problem: Problem, examples: Examples, earlier: Fitted | None) -> Fitted:
        """`earlier` is a fit on most of the same rows, whose choices are reused."""
        scores = self._scorer.fit(examples, earlier.scores.penalties if earlier else None)
        schema = self._table.schema.with_derived(scores.features)
        learn = fit_tree if problem.params.algorithm == "tree" else fit_boosting
        fit = learn(
            replace(problem, columns=schema.features),
            with_features(examples, scores.out_of_fold),
            self._read_validation(schema) if scores.features else self._validation_rows,
            earlier.fit if earlier else None,
        )
        release_freed_memory(len(examples.y))
        if fit.predictor.link == LOG:
            fit = balanced(problem, fit, scores.as_predicted(examples))
        return Fitted(schema, scores, fit)

    def _read_validation(self, schema: Schema) -> Examples | None:
        if self._validation is None:
            return None
        try:
            return read_examples(self._validation, schema, self.target, needs_exposure=True)[0]
        except InputError as error:
            message = f"In the validation rows: {error}"
            raise InputError(error.code, message, error.errors) from None


def _measure(
    problem: Problem, fitter: _Fitter, examples: Examples, folds: list[FoldRows]
) -> tuple[Fitted, HeldOut]:
    """The first fold's choices, and all the folds' test rows with their answers."""
    first, answers, constants = None, [], []
    threads = frugal_threads(problem.threads, len(examples.y))
    for at, rows in enumerate(folds):
        train, test = Fold.of(problem, examples, rows)
        fitted = fitter.fit(problem.during(at / len(folds), (at + 1) / len(folds)), train, first)
        test = fitted.scores.as_predicted(test)
        answers.append(fitted.fit.predictor.predict(test.codes, threads=threads))
        constants.append(best_constant(fitter.target, train, len(test.y)))
        first = first or fitted._replace(fit=fitted.fit.without_trees())
    assert first is not None
    tested = examples.take(np.concatenate([rows.test for rows in folds]))
    return first, HeldOut(tested, np.concatenate(answers), np.concatenate(constants))
