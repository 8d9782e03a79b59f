"""The features that the trees split on, and each split as a condition."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from cattree.data.kinds.calendar import WEEKDAYS
from cattree.export.plan import Plan
from cattree.export.sql.categories import categories_of, category_text
from cattree.export.sql.columns import derive, is_present, read_column
from cattree.export.sql.encoders import range_of, ranks_of
from cattree.export.sql.query import Columns, Query
from cattree.runtime.jit import Array
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, PRESENCE

_MOST_BITS = 63
_PLAIN_NAME = re.compile(r"(?!(?:true|false)$)[^\W_][\w .,-]*", re.IGNORECASE)


class Features:
    """Adds the steps that compute each feature, and words the splits on them.

    A category has its cell, as in `Encoding`. A single tree compares its text instead, which is
    NULL if it is missing or unseen. An encoding is replaced by its rank among the thresholds.
    """

    def __init__(self, plan: Plan, query: Query) -> None:
        self._plan, self._sql, nodes = plan, query.sql, plan.forest.nodes
        self._categories = {
            at: it.categories for at, it in plan.inputs.items() if it.kind == "category"
        } | {at: WEEKDAYS for at, it in plan.derived.items() if it.categories}
        self._names = self._choose_names()
        cuts = nodes[nodes["kind"] == NUMERIC]
        self._thresholds = {
            at: np.unique(cuts["threshold"][cuts["feature"] == at])
            for encoding in plan.encodings
            for at in encoding.features
        }
        self._add_steps(query)
        split_on = set(nodes["feature"][nodes["kind"] != LEAF].tolist())
        needed = {self._names[at] for at in split_on} | {f"_cell{at}" for at in split_on}
        self.carried = [it for it in query.columns if it in ("_row", "_exposure")]
        self.columns = [it for it in query.columns if it in needed]

    def lacks(self, node: np.void) -> str:
        """That a row has no value that the split knows."""
        return f"{self._names[node['feature']]} IS NULL"

    def takes(self, node: np.void, branch: int) -> str:
        """That a row takes this branch alone."""
        at, kind = int(node["feature"]), node["kind"]
        name, takes_missing = self._names[at], node["missing"] == branch
        if kind == PRESENCE:
            if at in self._categories:
                return f"_cell{at} {'>' if branch else '='} 0"
            return f"{name} IS {'NOT NULL' if branch else 'NULL'}"
        if kind == NUMERIC:
            compared = f"{name} {'>' if branch else '<='}"
            if at in self._thresholds:
                return f"{compared} {self._thresholds[at].searchsorted(node['threshold'])}"
            test = f"{compared} {self._sql.number(node['threshold'])}"
        else:
            takes = self._branches(node) == branch
            if self._plan.boosted:
                return self._has_cell(at, np.concatenate([[takes_missing], takes, [takes_missing]]))
            texts = self._categories[at]
            test = self._among(name, takes, lambda code: category_text(self._sql, texts[code]))
        return f"{test} OR {self.lacks(node)}" if takes_missing else test

    def _branches(self, node: np.void) -> Array:
        """Each known category's branch."""
        branches = np.arange(len(self._categories[node["feature"]]))
        if node["kind"] == CATEGORICAL:
            branches[:] = node["default"]
            branches[self._plan.forest.listed[node["first_listed"] :][: node["n_listed"]]] ^= 1
        return branches

    def _has_cell(self, at: int, takes: Array) -> str:
        if len(takes) > _MOST_BITS or takes.sum() == 1:
            return self._among(f"_cell{at}", takes, str)
        bits = sum(1 << cell for cell in np.flatnonzero(takes).tolist())
        return self._sql.has_bit.format(f"_cell{at}", bits)

    def _among(self, name: str, takes: Array, literal: Callable[[int], str]) -> str:
        """By the shorter of the two lists."""
        is_listed = 0 < 2 * takes.sum() <= len(takes) or takes.all()
        listed = [literal(it) for it in np.flatnonzero(takes == is_listed).tolist()]
        return self._sql.among(name, listed, negated=not is_listed)

    def _choose_names(self) -> dict[int, str]:
        """A single tree uses the user's names, where they are plain and distinct."""
        plan = self._plan
        wanted = {at: it.name for at, it in (plan.inputs | plan.derived).items()}
        for encoding in plan.encodings:
            columns = " and ".join(wanted[at] for at in encoding.columns)
            wanted |= {at: f"{columns}, rank {n}" for n, at in enumerate(encoding.features, 1)}
        counts = Counter(name.casefold() for name in wanted.values())

        def is_usable(name: str) -> bool:
            is_distinct = counts[name.casefold()] == 1 and len(name.encode()) < 60
            return not plan.boosted and is_distinct and bool(_PLAIN_NAME.fullmatch(name))

        return {at: self._sql.name(it) if is_usable(it) else f"_x{at}" for at, it in wanted.items()}

    def _add_steps(self, query: Query) -> None:
        plan, sql, names = self._plan, self._sql, self._names
        inputs: Columns = {}
        for at, each in plan.inputs.items():
            inputs |= read_column(sql, each, at, query.source(each.name))
        if plan.exposure:
            inputs |= read_column(sql, plan.exposure, "", query.source(plan.exposure.name))
        query.start(inputs)

        texts = {at: it for at, it in plan.inputs.items() if it.kind == "category"}
        numbers = {
            names[at]: f"CASE WHEN {is_present(sql, it, at)} THEN _in{at} END"
            for at, it in plan.inputs.items()
            if at not in texts
        }
        for at in plan.derived:
            numbers |= derive(sql, plan, at, names[at])
        if plan.exposure:
            # cattree refuses a row whose exposure is out of this range.
            is_valid = f"_in BETWEEN {sql.number(1e-30)} AND {sql.number(1e30)}"
            numbers["_exposure"] = (
                f"CASE WHEN {is_present(sql, plan.exposure, '')} "
                f"THEN CASE WHEN {is_valid} THEN _in END ELSE 1 END"
            )
        if numbers:
            query.step("numbers", numbers, keep=["_row", *(f"_in{at}" for at in texts)])
        lookups = [categories_of(sql, plan, at, names[at]) for at in texts]
        about = "The known categories, in lower case. After a space come those whose case counts."
        query.join("categories", lookups, about)
        if ranges := {
            f"_cell{at}": range_of(sql, names[at], edges)
            for at, edges in plan.edges.items()
            if at not in texts
        }:
            query.step("ranges", ranges, "Numbers take part in combinations by their ranges.")
        about = "The encoders. Each value is given as its rank among the thresholds of its splits."
        lookups = [ranks_of(it, names, self._thresholds) for it in plan.encodings]
        query.join("encodings", lookups, about)
