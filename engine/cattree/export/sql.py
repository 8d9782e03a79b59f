"""A model as one SQL query: a chain of steps, from a table's raw columns to its predictions.

Each step is short enough for every engine's limits, and carries the table's row along as `_row`.
The query's own columns start with an underscore. A user's text stands only within quotes.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from cattree.data.kinds.calendar import WEEKDAYS, CalendarPart, Gap
from cattree.data.values import quote
from cattree.errors import InputError
from cattree.export.dialects import DIALECTS, Dialect, Row, folded
from cattree.export.plan import MISSING_CODE, Encoding, Input, Plan, refusal
from cattree.losses.links import LOG, SIGMOID, SOFTMAX
from cattree.params import Label
from cattree.runtime.jit import Array
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, PRESENCE, SHARED, parents_of

_MOST_COLUMNS = 1600  # PostgreSQL's limit, which is the lowest
_JOINS_A_STEP = 30  # SQLite allows 63
_TERMS_A_STEP = 200  # trees, or the leaves of one
_MOST_BITS = 63
_LONGEST_EXPONENT = 700  # PostgreSQL raises an error where exp() underflows
_PLAIN_NAME = re.compile(r"(?!(?:true|false)$)[^\W_][\w .,-]*", re.IGNORECASE)

Columns = dict[str, str]
"""Expressions by their names."""


def write(plan: Plan, dialect: str = "duckdb", table: str = "data") -> str:
    if dialect not in DIALECTS:
        raise InputError("invalid_params", f"dialect must be one of {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not DIALECTS[dialect].can_name(table):
        raise InputError("invalid_params", f"table: {quote(table)} is no name in {dialect}.")
    inputs = [each.name for each in (*plan.inputs.values(), plan.exposure) if each]
    _check_names(dialect, sorted(set(inputs)))
    query = _Query(DIALECTS[dialect], table, inputs)
    trees = _Trees(plan, query, _Features(plan, query))
    query.fence = query.sql.late_fence
    scores = trees.add_boosted() if plan.boosted else trees.add_single()
    if not plan.classes:
        return query.finish(_values(plan, query, scores))
    names = [f"probability_{_text_of(label)}" for label in plan.classes]
    if faulty := _faulty_names(query.sql, names, are_read=False):
        reason = f"{dialect} cannot name them, or tell their names apart"
        raise refusal(faulty, reason, "Train with other labels for those classes.")
    probabilities = _probabilities(plan, query, scores)
    chosen = _likeliest(plan.classes, query.sql, probabilities)
    return query.finish({"prediction": chosen, **dict(zip(names, probabilities, strict=True))})


def _check_names(dialect: str, names: list[str]) -> None:
    if faulty := _faulty_names(DIALECTS[dialect], names, are_read=True):
        reason = f"{dialect} cannot have such a name, or tell such names apart"
        raise refusal(faulty, reason, "Train with another name, or use ignore.")


def _faulty_names(sql: Dialect, names: list[str], *, are_read: bool) -> list[str]:
    """The names of a result may differ in case alone, since the query never looks them up."""
    if unusable := [name for name in names if not sql.can_name(name)]:
        return unusable
    identities = [sql.identity(name) for name in names]
    if not are_read:
        identities = [name[: len(it)] for name, it in zip(names, identities, strict=True)]
    counts = Counter(identities)
    return [name for name, it in zip(names, identities, strict=True) if counts[it] > 1]


class _Lookup(NamedTuple):
    """A table to join by its first columns. Its others become columns of the step."""

    keys: list[str]  # what its first columns must equal
    defaults: Columns  # for a row that is not listed
    rows: Sequence[Row]


class _Query:
    def __init__(self, sql: Dialect, table: str, inputs: list[str]) -> None:
        self.sql, self.fence, self._table = sql, sql.fence, sql.name(table)
        self._row = sql.row([self.source(name) for name in inputs])
        self._prefix = "_cattree" if table.lower().startswith("cattree") else "cattree"
        self._steps: list[str] = []
        self.last, self.columns = f"{self._table} AS _source", list[str]()

    def source(self, name: str) -> str:
        return f"_source.{self.sql.name(name)}"

    def _next_name(self, name: str) -> str:
        return f"{self._prefix}_{len(self._steps) + 1}_{name}"

    def define(self, name: str, body: str, about: str = "", columns: str = "") -> str:
        name = self._next_name(name)
        comment = "".join(f"-- {line}\n" for line in about.splitlines())
        self._steps.append(f"{comment}{name}{columns and f' ({columns})'} AS (\n  {body}\n)")
        return name

    def step(
        self,
        name: str,
        added: Columns,
        about: str = "",
        *,
        keep: Sequence[str] | None = None,
        clauses: Sequence[str] = (),
        select: str = "SELECT",
    ) -> list[str]:
        """From the last step, the columns to `keep`, by default all, and those that are `added`."""
        if keep is None:
            listed, keep = [f"{self.last}.*" if clauses else "*"], self.columns
        else:
            listed = [", ".join(keep)] if keep else []
        self.columns = [*keep, *added]
        if len(self.columns) > _MOST_COLUMNS:
            raise InputError(
                "not_exportable",
                f"A step of the query would have {len(self.columns):,} columns, and SQL engines "
                f"take {_MOST_COLUMNS:,}. Train with fewer features, or a lower params.max_depth.",
            )
        listed += [f"{expression} AS {alias}" for alias, expression in added.items()]
        lines = [f"{select}\n    " + ",\n    ".join(listed), f"FROM {self.last}", *clauses]
        self.last = self.define(name, "\n  ".join(filter(None, [*lines, self.fence])), about)
        return list(added)

    def start(self, inputs: Columns) -> None:
        about = (
            "A cattree model. It expects numbers and timestamps in columns of those types,\n"
            "NULL for a missing value, and categories as in training, but for spaces and case."
        )
        added = {"_row": self._row, **inputs}
        self.step("inputs", added, about, keep=[], select=self.sql.select_inputs)

    def join(self, name: str, lookups: list[_Lookup], about: str) -> None:
        lookups = sorted(lookups, key=lambda it: -len(it.rows))  # See `Dialect.renewal`.
        for start in range(0, len(lookups), _JOINS_A_STEP):
            added, joins = {}, []
            for keys, defaults, rows in lookups[start : start + _JOINS_A_STEP]:
                own_keys = [f"_key{at}" for at in range(len(keys))]
                columns = ", ".join([*own_keys, *defaults])
                body = self.sql.lookup(own_keys, list(defaults), rows)
                table, about = self.define("lookup", body, about, columns), ""
                equal = (f"{table}.{own} = {key}" for own, key in zip(own_keys, keys, strict=True))
                joins.append(f"LEFT JOIN {table} ON {' AND '.join(equal)}")
                for column, default in defaults.items():
                    found = f"{table}.{column}"
                    added[column] = f"COALESCE({found}, {default})" if default else found
            self.step(name, added, clauses=joins)
            self._renew()

    def _renew(self) -> None:
        if self.sql.renewal:
            body = self.sql.renewal.format(self.last, self._next_name("rows"))
            self.last = self.define("rows", body)

    def finish(self, outputs: Columns) -> str:
        """`outputs` name the last step's columns as `_last._value0`."""
        self._renew()
        added = ",\n  ".join(f"{it} AS {self.sql.name(name)}" for name, it in outputs.items())
        result = self.sql.result(added, self.last, self._table, self._row)
        return "WITH\n" + ",\n".join(self._steps) + f"\n{result}\n"


class _Features:
    """Adds the steps that compute each feature, and words the splits on them.

    A category has its cell, as in `Encoding`. A single tree compares its text instead, which is
    NULL if it is missing or unseen. An encoding is replaced by its rank among the thresholds.
    """

    def __init__(self, plan: Plan, query: _Query) -> None:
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
            test = self._among(name, takes, lambda code: self._text(texts[code]))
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

    def _text(self, category: str) -> str:
        """A text that the engine cannot hold must match no row, as one with a space after it."""
        is_held = self._sql.nul or "\0" not in category
        return self._sql.text(category if is_held else f"{category!a} ")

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

    def _add_steps(self, query: _Query) -> None:
        plan, sql, names = self._plan, self._sql, self._names
        inputs: Columns = {}
        for at, each in plan.inputs.items():
            inputs |= self._read(each, at, query.source(each.name))
        if plan.exposure:
            inputs |= self._read(plan.exposure, "", query.source(plan.exposure.name))
        query.start(inputs)

        texts = {at: it for at, it in plan.inputs.items() if it.kind == "category"}
        numbers = {
            names[at]: f"CASE WHEN {self._is_present(it, at)} THEN _in{at} END"
            for at, it in plan.inputs.items()
            if at not in texts
        }
        for at, derived in plan.derived.items():
            numbers |= self._derive(at, derived)
        if plan.exposure:
            # cattree refuses a row whose exposure is out of this range.
            is_valid = f"_in BETWEEN {sql.number(1e-30)} AND {sql.number(1e30)}"
            numbers["_exposure"] = (
                f"CASE WHEN {self._is_present(plan.exposure, '')} "
                f"THEN CASE WHEN {is_valid} THEN _in END ELSE 1 END"
            )
        if numbers:
            query.step("numbers", numbers, keep=["_row", *(f"_in{at}" for at in texts)])
        lookups = [self._categories_of(at, each) for at, each in texts.items()]
        about = "The known categories, in lower case. After a space come those whose case counts."
        query.join("categories", lookups, about)
        if ranges := {
            f"_cell{at}": self._range_of(names[at], edges)
            for at, edges in plan.edges.items()
            if at not in texts
        }:
            query.step("ranges", ranges, "Numbers take part in combinations by their ranges.")
        about = "The encoders. Each value is given as its rank among the thresholds of its splits."
        query.join("encodings", list(map(self._ranks_of, plan.encodings)), about)

    def _read(self, column: Input, at: int | str, raw: str) -> Columns:
        sql = self._sql
        text = f"TRIM({sql.as_text.format(raw)})"
        if column.kind == "category":
            return {f"_in{at}": f"COALESCE({text}, '')"}
        if column.kind == "number":
            return {f"_in{at}": sql.as_number.format(raw)}
        if column.kind == "time_of_day":  # cattree puts it on this day
            raw = sql.as_timestamp.format(f"'1900-01-01 ' || NULLIF({text}, '')")
        return {f"_in{at}": self._seconds(raw), f"_clock{at}": sql.clock.format(raw)}

    def _seconds(self, timestamp: str) -> str:
        return f"{self._sql.microseconds.format(timestamp)} / {self._sql.number(1e6)}"

    def _is_present(self, column: Input, at: int | str) -> str:
        sql, values = self._sql, [f"_in{at}"]
        # The engines that have NaN order it after infinity.
        tests = [f"ABS(_in{at}) <= {sql.number(sys.float_info.max)}"]
        if column.kind != "number":
            values.append(self._seconds(f"_clock{at}"))
        if listed := [sql.number(it) for it in column.missing_numbers if np.isfinite(it)]:
            tests += [sql.among(value, listed, negated=True) for value in values]
        return " AND ".join(tests)

    def _derive(self, at: int, feature: CalendarPart | Gap) -> Columns:
        sql, name, sources = self._sql, self._names[at], feature.sources
        present = " AND ".join(self._is_present(self._plan.inputs[it], it) for it in sources)

        def part(field: str) -> str:
            return sql.part.format(f"_clock{sources[0]}", sql.fields[field])

        if isinstance(feature, Gap):
            value = f"_in{sources[1]} - _in{sources[0]}"
        elif feature.part == "time_of_day":
            value = f"60 * {part('hour')} + {part('minute')}"
        elif feature.part != "weekday":
            value = part(feature.part)
        else:
            cell = f"CASE WHEN {present} THEN ({part('weekday')} + 6) % 7 + 1 ELSE 0 END"
            days = " ".join(f"WHEN {n} THEN '{day}'" for n, day in enumerate(WEEKDAYS, 1))
            named = {} if self._plan.boosted else {name: f"CASE {cell} {days} END"}
            return {f"_cell{at}": cell, **named}
        return {name: f"CASE WHEN {present} THEN {value} END"}

    def _categories_of(self, at: int, column: Input) -> _Lookup:
        sql, text = self._sql, f"_in{at}"
        codes, exact = _by_lower_case(column)
        if {"true", "false"} >= set(column.categories):
            codes = {it: codes[key] for key, it in sql.booleans.items() if key in codes} | codes
        codes |= {f" {it}": column.codes[it] for it in exact}
        key = sql.lower.format(text)
        if exact:
            listed = ", ".join(map(self._text, exact))
            key = f"CASE WHEN {text} IN ({listed}) THEN ' ' || {text} ELSE {key} END"
        rows: list[list[int | str]] = [[self._text(it), code + 1] for it, code in codes.items()]
        defaults = {f"_cell{at}": str(column.other_code + 1)}
        if not self._plan.boosted and column.categories:
            defaults[self._names[at]] = ""
            for row, code in zip(rows, codes.values(), strict=True):
                row.append("NULL" if code < 0 else self._text(column.categories[code]))
        return _Lookup([key], defaults, rows)

    def _range_of(self, name: str, edges: Array) -> str:
        arms = (f"WHEN {name} <= {self._sql.number(it)} THEN {n} " for n, it in enumerate(edges, 1))
        return f"CASE WHEN {name} IS NULL THEN 0 {''.join(arms)}ELSE {len(edges) + 1} END"

    def _ranks_of(self, encoding: Encoding) -> _Lookup:
        values = np.vstack([encoding.values, encoding.unseen]).T
        thresholds = [self._thresholds[at] for at in encoding.features]
        ranks = np.column_stack(list(map(np.searchsorted, thresholds, values)))
        differs = (ranks[:-1] != ranks[-1]).any(axis=1)
        differs[0] = True  # VALUES needs a row.
        return _Lookup(
            [f"_cell{at}" for at in encoding.columns],
            {self._names[at]: str(it) for at, it in zip(encoding.features, ranks[-1], strict=True)},
            np.hstack([encoding.cells.T, ranks[:-1]])[differs].tolist(),
        )


def _by_lower_case(column: Input) -> tuple[dict[str, int], list[str]]:
    """Codes by text in lower case, and the spellings that must be matched exactly instead.

    Those are the ones whose case matters, and the ones that engines lower differently.
    """
    codes, exact = {"": MISSING_CODE}, []
    for text, code in column.codes.items():
        lowered = {text.lower(), text.encode().lower().decode()}  # the second only from A to Z
        is_caseless = text.lower() == text.upper() == text.casefold()
        is_loose = is_caseless or column.loose_codes.get(text.casefold()) == code
        if is_loose:
            codes |= dict.fromkeys(sorted({*lowered, text.casefold()}), code)
        if not is_loose or len(lowered) > 1:
            exact.append(text)
    return codes, exact


class _Trees:
    """Adds the steps that sum the leaves' values. Its methods return the scores' columns."""

    def __init__(self, plan: Plan, query: _Query, features: _Features) -> None:
        self._forest, self._base, self._query, self._features = (
            plan.forest,
            plan.base,
            query,
            features,
        )
        self._scores = [f"_score{output}" for output in range(len(plan.base))]
        self._parents = parents_of(plan.forest.nodes).tolist()
        self._sizes = [1] * len(self._parents)
        for at in reversed(range(len(self._parents))):
            self._sizes[self._parents[at]] += self._sizes[at] * (self._parents[at] != at)

    def add_boosted(self) -> list[str]:
        sql, values, roots = self._query.sql, self._forest.values, self._forest.roots[:-1].tolist()
        for start in range(0, len(roots), _TERMS_A_STEP):
            own = roots[start : start + _TERMS_A_STEP]
            if len(self._scores) == 1:
                terms = [[self._choice(it, lambda at: sql.number(values[at, 0])) for it in own]]
            else:
                leaves = {f"_tree{start + n}": list(self._leaves(it)) for n, it in enumerate(own)}
                places = {at: str(n) for each in leaves.values() for n, at in enumerate(each, 1)}
                choices = [self._choice(root, places.__getitem__) for root in own]
                self._query.step("trees", dict(zip(leaves, choices, strict=True)))
                terms = [[sql.pick(it, each[at]) for it, at in leaves.items()] for each in values.T]
            self._add(terms, is_first=not start, is_last=own[-1] == roots[-1])
        return self._scores

    def add_single(self) -> list[str]:
        query, sql, nodes = self._query, self._query.sql, self._forest.nodes
        leaves, kept = list(self._leaves(0)), self._features.carried
        is_shared = bool(((nodes["kind"] != LEAF) & (nodes["missing"] == SHARED)).any())
        about = "The tree, which gives each row its leaf. The first condition that holds decides."
        about += "\nA row that lacks the value for a split is shared below." * is_shared
        leaf = {"_leaf": self._choice(0, str, "\n    ")}
        query.step("tree", leaf, about, keep=kept + self._features.columns)
        tree, values = (query.last, query.columns), self._base + self._forest.values
        rows: list[Row] = [[at, *map(sql.number, values[at])] for at in sorted(leaves)]
        about = "Each leaf, with its value or with the probability of each class."
        query.join("leaves", [_Lookup(["_leaf"], dict.fromkeys(self._scores, ""), rows)], about)
        if is_shared:
            whole, (query.last, query.columns) = query.last, tree
            self._add_shared(leaves)
            query.columns = kept + self._scores
            select = f"SELECT {', '.join(query.columns)} FROM"
            both = f"{select} {whole} WHERE _leaf IS NOT NULL\n  UNION ALL\n  {select} {query.last}"
            query.last = query.define("all", both)
        return self._scores

    def _add_shared(self, leaves: list[int]) -> None:
        """A leaf's weight is the product of the shares on its path, so no subtree is repeated."""
        query, number = self._query, self._query.sql.number
        about = "The share of such a row that each node takes from its parent."
        for start in range(0, len(leaves), _TERMS_A_STEP):
            paths = {at: list(self._path(at)) for at in leaves[start : start + _TERMS_A_STEP]}
            reached = sorted({at for path in paths.values() for at in path})
            shares = {f"_share{at}": self._share(at) for at in reached}
            clauses = [] if start else ["WHERE _leaf IS NULL"]
            query.step("shares", shares, "" if start else about, clauses=clauses)
            products = (folded([f"_share{at}" for at in it], " * ") for it in paths.values())
            query.step("weights", dict(zip(map("_weight{}".format, paths), products, strict=True)))
            terms = [
                [f"_weight{at} * {number(each[at])}" for at in paths if each[at]]
                for each in self._forest.values.T
            ]
            self._add(terms, is_first=not start, is_last=leaves[-1] in paths)

    def _add(self, terms: list[list[str]], *, is_first: bool, is_last: bool) -> None:
        starts = map(self._query.sql.number, self._base) if is_first else self._scores
        sums = (
            self._query.sql.total([start, *it]) for start, it in zip(starts, terms, strict=True)
        )
        keep = self._features.carried + ([] if is_last else self._features.columns)
        self._query.step("scores", dict(zip(self._scores, sums, strict=True)), keep=keep)

    def _choice(
        self, at: int, leaf: Callable[[int], str], line: str = " ", checked: Set[str] = frozenset()
    ) -> str:
        """The largest branch continues its parent's CASE, which keeps the nesting shallow."""
        nodes, features, arms = self._forest.nodes, self._features, []
        inner = line if line == " " else f"{line}  "
        while (node := nodes[at])["kind"] != LEAF:
            children = self._children(at)
            at = max(reversed(children), key=self._sizes.__getitem__)
            if node["missing"] == SHARED and (lacks := features.lacks(node)) not in checked:
                arms.append(f"{inner}WHEN {lacks} THEN NULL")
                checked = checked | {lacks}
            for branch, child in enumerate(children):
                if child != at:
                    choice = self._choice(child, leaf, inner, checked)
                    arms.append(f"{inner}WHEN {features.takes(node, branch)} THEN {choice}")
        return f"CASE{''.join(arms)}{inner}ELSE {leaf(at)}{line}END" if arms else leaf(at)

    def _share(self, at: int) -> str:
        nodes, features = self._forest.nodes, self._features
        parent = nodes[self._parents[at]]
        arms = f"WHEN {features.takes(parent, at - int(parent['first_child']))} THEN 1"
        if parent["missing"] == SHARED:
            arms += (
                f" WHEN {features.lacks(parent)} THEN {self._query.sql.number(nodes[at]['share'])}"
            )
        return f"CASE {arms} ELSE 0 END"

    def _children(self, at: int) -> range:
        node = self._forest.nodes[at]
        return range(node["first_child"], node["first_child"] + node["n_children"])

    def _leaves(self, root: int) -> Iterator[int]:
        """From left to right, so that neighbours have most of their paths in common."""
        pending = [root]
        while pending:
            if children := self._children(at := pending.pop()):
                pending += reversed(children)
            else:
                yield at

    def _path(self, at: int) -> Iterator[int]:
        while at:
            yield at
            at = self._parents[at]


def _values(plan: Plan, query: _Query, scores: list[str]) -> Columns:
    sql = query.sql
    values = [_exp(sql, score) for score in scores] if plan.link == LOG else scores
    values = [f"{it} * _exposure" for it in values] if plan.exposure else values
    names = [f"_value{at}" for at in range(len(values))]
    query.step("values", dict(zip(names, values, strict=True)), keep=["_row"])
    names = [f"_last.{name}" for name in names]
    outputs = {"prediction": names[0]}
    for level, own in plan.quantiles.items():
        outermost = sql.least if level < 0.5 else sql.greatest
        outputs[f"quantile_{level}"] = folded([names[at] for at in own], ", ", outermost)
    return outputs


def _probabilities(plan: Plan, query: _Query, scores: list[str]) -> list[str]:
    sql, values = query.sql, scores
    if plan.link == SIGMOID:
        second = f"1 / (1 + {_exp(sql, f'-{scores[0]}')})"
        values = [f"1 - {second}", second]
    elif plan.link == SOFTMAX:
        query.step("largest", {"_largest": folded(scores, ", ", sql.greatest)})
        query.step("odds", {it: _exp(sql, f"{it} - _largest") for it in scores}, keep=["_row"])
        query.step("total", {"_total": folded(scores, " + ")})
        values = [f"{score} / _total" for score in scores]
    probabilities = {f"_probability{at}": it for at, it in enumerate(values)}
    names = query.step("probabilities", probabilities, keep=["_row"])
    query.step(
        "likeliest", {"_least": f"{folded(names, ', ', sql.greatest)} - {sql.number(1e-12)}"}
    )
    return [f"_last.{name}" for name in names]


def _likeliest(classes: list[Label], sql: Dialect, probabilities: list[str]) -> str:
    """As in `scoring.classes`, a tie goes to the later class."""
    labels = zip(probabilities, _literals(sql, classes), strict=True)
    arms = [f"\n    WHEN {it} >= _last._least THEN {label}" for it, label in labels]
    return f"CASE{''.join(reversed(arms))}\n  END"


def _exp(sql: Dialect, power: str) -> str:
    return f"EXP({sql.greatest}({sql.least}({power}, {_LONGEST_EXPONENT}), -{_LONGEST_EXPONENT}))"


def _literals(sql: Dialect, classes: list[Label]) -> list[str]:
    """Of one SQL type, which is text if the classes have no other in common."""
    kinds = set(map(type, classes))
    numbers = [label for label in classes if not isinstance(label, str)]
    if kinds == {bool}:
        return ["(1 = 1)" if label else "(1 = 0)" for label in classes]
    if kinds == {int} and max(map(abs, numbers)) < 2**63:
        return list(map(str, classes))
    if kinds <= {int, float} and all(float(it) == it for it in numbers):
        return list(map(sql.number, numbers))
    return [sql.text(_text_of(label)) for label in classes]


def _text_of(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)
