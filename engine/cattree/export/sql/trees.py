"""Trees as CASE expressions, and the sums of their leaves."""

from collections.abc import Callable, Iterator, Set

from cattree.export.plan import Plan
from cattree.export.sql.dialects import Row, folded
from cattree.export.sql.features import Features
from cattree.export.sql.query import Lookup, Query
from cattree.tree.forest import LEAF, SHARED, parents_of

_TERMS_A_STEP = 200  # trees, or the leaves of one


class Trees:
    """Adds the steps that sum the leaves' values. Its methods return the scores' columns."""

    def __init__(self, plan: Plan, query: Query, features: Features) -> None:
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
        query.join("leaves", [Lookup(["_leaf"], dict.fromkeys(self._scores, ""), rows)], about)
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
