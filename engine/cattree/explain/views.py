"""A model as people read it: a tree in each format, and a summary of the whole."""

import textwrap
from collections.abc import Callable
from html import escape

from cattree.errors import InputError
from cattree.explain.contributions import importances_of
from cattree.explain.diagram import Diagram, diagram_of
from cattree.explain.drawing import as_dot, as_svg, as_text
from cattree.explain.score_wording import coverage_text, held_out_text
from cattree.explain.tree_json import bounds_of_tree, tree_as_json
from cattree.explain.wording import class_text, counted, label_text, number_text, printable
from cattree.results import Scores, Tree, TreeFormat
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF

_SMALL_TREE = 63  # it is drawn whole, however deep
# Each format's writer, and the nodes and levels that it shows unless asked for more.
_FORMATS = {
    "text": (as_text, 10_000, 100),
    "dot": (as_dot, 500, 100),
    "svg": (as_svg, _SMALL_TREE, 5),
}
_DEEPEST = 1_000  # the size of indented text grows with the square of its depth
_SUMMARY_NODES = 31
_SUMMARY_COLUMNS = 10
_SUMMARY_WIDTH = 100


def view_tree(
    trained: Trained,
    format: TreeFormat,
    index: int,
    node: int,
    max_nodes: int | None,
    check_size: Callable[[int], None] = lambda _: None,
) -> Tree | str:
    if format == "json":
        if node or max_nodes is not None:
            detail = (
                "JSON always holds the whole tree. node and max_nodes are for the other formats."
            )
            raise InputError("invalid_params", detail)
        return tree_as_json(trained, index, check_size)
    if format not in _FORMATS:
        raise InputError("invalid_params", "format must be json, text, dot or svg.")
    if max_nodes is not None and max_nodes < 1:
        raise InputError("invalid_params", "max_nodes must be at least 1.")
    write, most, deepest = _FORMATS[format]
    start, stop = bounds_of_tree(trained, index)
    if max_nodes or stop - start <= _SMALL_TREE:
        deepest = _DEEPEST
    return write(diagram_of(trained, index, node, max_nodes or most, deepest))


def headline(trained: Trained) -> str:
    """Such as "A tree with 12 leaves that predicts left (2 classes) from 5 columns"."""
    forest, target = trained.predictor.forest, trained.target
    leaves = counted(int((forest.nodes["kind"] == LEAF).sum()), "leaf", "leaves")
    if trained.predictor.boosted:
        model = f"Boosting with {counted(forest.n_trees, 'tree')} and {leaves}"
    else:
        model = f"A tree with {leaves}"
    kind = counted(len(target.classes), "class", "classes") if target.classes else "a number"
    columns = counted(len(trained.schema.columns), "column")
    return f"{model} that predicts {printable(target.name)} ({kind}) from {columns}"


def promises(trained: Trained) -> list[str]:
    """A sentence for each monotone constraint."""
    target, subject = trained.target, "The prediction"
    if target.classes and target.positive is not None:
        subject = f"The probability of {class_text(target.classes[target.positive])}"
    return [
        f"{subject} never {'falls' if trend == 'increasing' else 'rises'} when "
        f"{printable(name)} increases."
        for name, trend in trained.params.get("monotone", {}).items()
    ]


def describe(trained: Trained) -> str:
    return f"{_summary(trained)}\n\n{as_text(_top(trained))}"


def notebook_html(trained: Trained) -> str:
    picture = as_svg(_top(trained))
    return f'<pre>{escape(_summary(trained))}</pre><div style="overflow:auto">{picture}</div>'


def _top(trained: Trained) -> Diagram:
    return diagram_of(trained, 0, 0, _SUMMARY_NODES, _SUMMARY_NODES)


def _summary(trained: Trained) -> str:
    lines, target = [f"{headline(trained)}."], trained.target
    if target.classes and target.positive is not None:
        lines.append(f"Positive class: {label_text(target.classes[target.positive])}")
    lines += promises(trained)
    measured = {
        "Held out": trained.metrics["held_out"],
        "Validation": trained.metrics["validation"],
    }
    lines += [f"{name}: {_scores(scores)}" for name, scores in measured.items() if scores]
    if held_out := trained.metrics["held_out"]:
        lines += textwrap.wrap(held_out_text(held_out), _SUMMARY_WIDTH)
        if levels := target.loss.levels:
            lines += textwrap.wrap(coverage_text(held_out, levels), _SUMMARY_WIDTH)
    ranked = sorted(importances_of(trained).items(), key=lambda item: -item[1])
    if used := [item for item in ranked if item[1] > 0]:
        lines += ["", "Importance"]
        lines += [f"{share:8.1%}  {printable(name)}" for name, share in used[:_SUMMARY_COLUMNS]]
        if rest := used[_SUMMARY_COLUMNS:]:
            lines.append(
                f"{sum(share for _, share in rest):8.1%}  {counted(len(rest), 'other column')}"
            )
    if trained.warnings:
        lines += ["", "Warnings"]
        lines += [f"  {notice.code}: {printable(notice.message)}" for notice in trained.warnings]
    return "\n".join(lines)


def _scores(scores: Scores) -> str:
    figures = (
        f"{key} {number_text(value)}" for key, value in scores.items() if isinstance(value, float)
    )
    return ", ".join([counted(scores["rows"], "row"), *figures])
