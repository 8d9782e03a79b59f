"""Counting the training rows that each node's condition describes.

A tree grows on ordered encodings, in which the rows of one category have different values, and
perhaps on only some of the rows. Its conditions and predictions use the stored encodings, which
send the rows elsewhere. So the finished trees are counted again. Leaf values stay as they are.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cattree.data.code_table import CodeTable
from cattree.data.column import Column
from cattree.data.heap import release_freed_memory
from cattree.data.narrow import blocks
from cattree.data.reading import Examples
from cattree.learning.monotone_shares import CommonShares
from cattree.learning.problem import Fit, Problem
from cattree.losses.links import IDENTITY
from cattree.runtime.binding import bind
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.scoring.batch_scorer import NO_CATEGORIES, weigh_leaves
from cattree.scoring.predictor import Predictor
from cattree.scoring.program import build_program
from cattree.scoring.walk import add_leaf_values, branches_of
from cattree.tree.forest import LEAF, SHARED, Forest, copy_nodes

_CHUNK_ROWS = 16_384
_CHUNKS_A_THREAD = 4


def recount(problem: Problem, fit: Fit, examples: Examples) -> Fit:
    """`examples` are all the training rows, with the codes that prediction would give them."""
    predictor, weights = fit.predictor, problem.weights(examples)
    if _is_counted(problem, fit, weights):
        return fit
    if predictor.boosted:
        forest = _recount_boosted(predictor, examples.codes, weights, problem.threads)
        return fit._replace(predictor=replace(predictor, forest=forest))
    tree = predictor.forest
    features = predictor.encoders.features(examples.codes.matrix(), "SkipTest")
    labels = examples.y.astype(np.int64) if problem.n_classes else None
    nodes, counts = copy_nodes(tree.nodes), np.zeros_like(tree.values)
    trends = problem.trends
    common = None if trends is None else CommonShares(tree._replace(nodes=nodes), features, trends)
    for at, rows, own in _route(nodes, tree.listed, 0, features, weights, common):
        if labels is None:
            counts[at] = (own * examples.y[rows]).sum()
        else:
            counts[at] = np.bincount(labels[rows], own, problem.n_classes)
    tree = tree._replace(nodes=nodes, counts=counts)
    fit = fit._replace(predictor=replace(predictor, forest=tree))
    # The new shares change the answers for rows that are shared among branches.
    return fit.validated_on(fit.validation[0], problem.threads) if fit.validation else fit


def _is_counted(problem: Problem, fit: Fit, weights: Array) -> bool:
    """Whether growth saw all the rows as prediction does, and kept their classes or plain means."""
    roots, nodes = fit.predictor.forest[:2]
    as_read = [at for at, column in enumerate(problem.columns) if isinstance(column, Column)]
    return bool(
        not problem.params.monotone
        and np.isin(nodes["feature"][nodes["kind"] != LEAF], as_read).all()
        and np.allclose(nodes["weight"][roots[:-1]], weights.sum(), rtol=1e-9, atol=0)
        and (problem.n_classes > 0 or not fit.params.smoothing)
        and (fit.predictor.boosted or fit.predictor.link == IDENTITY)
    )


def _recount_boosted(
    predictor: Predictor, codes: CodeTable, weights: Array, threads: int
) -> Forest:
    """A split's value becomes the mean of its leaves, by their new weights."""
    forest, encoders = predictor.forest, predictor.encoders
    nodes, values = copy_nodes(forest.nodes), forest.values.copy()
    # With each node's position as its value, the program's leaves say which nodes they are.
    positions = np.arange(len(nodes), dtype=float)[:, None]
    if program := build_program(forest._replace(values=positions), encoders, np.zeros(1)):
        release_freed_memory(len(weights))
        weigh_chunk = bind(weigh_leaves, program, np.empty((0, 0)), NO_CATEGORIES, np.empty(0))

        def weigh(start: int) -> Array:
            rows = slice(start, start + _CHUNK_ROWS)
            chunk = codes.matrix(rows.start, rows.stop)
            found = encoders.identify(chunk)[1] if encoders.sources else NO_CATEGORIES
            return weigh_chunk(chunk, found, np.array(weights[rows], np.float64))

        # Each chunk gives a number for every leaf, so only a few are held at once.
        starts, at_once = range(0, len(weights), _CHUNK_ROWS), _CHUNKS_A_THREAD * threads
        by_leaf = np.zeros(len(program.leaf_values))
        for first in range(0, len(starts), at_once):
            by_leaf = sum(map_in_threads(weigh, starts[first : first + at_once], threads), by_leaf)
        nodes["weight"][program.leaf_values[:, 0].astype(np.int64)] = by_leaf
    else:
        nodes["weight"] = _weigh_by_walking(predictor, positions, codes, weights)

    levels, level = [], forest.roots[:-1]
    while len(splits := level[nodes["kind"][level] != LEAF]):
        children = nodes["first_child"][splits] + np.arange(2)[:, None]
        levels.append((splits, children))
        level = children.ravel()
    for splits, children in reversed(levels):
        below = nodes["weight"][children]
        nodes["weight"][splits] = total = below.sum(axis=0)
        shares = np.divide(below, total, out=nodes["share"][children], where=total > 0)
        nodes["share"][children] = shares
        values[splits] = (shares[..., None] * values[children]).sum(axis=0)
    return forest._replace(nodes=nodes, values=values)


def _weigh_by_walking(
    predictor: Predictor, positions: Array, codes: CodeTable, weights: Array
) -> Array:
    """Each leaf's weight by its position, for trees that are too large for a program."""
    (roots, nodes, listed), totals = predictor.forest[:3], np.zeros(len(positions))
    for rows in blocks(len(weights)):
        features = predictor.encoders.features(codes.matrix(rows.start, rows.stop), "SkipTest")
        for tree in range(len(roots) - 1):
            reached = np.zeros((features.shape[1], 1))
            add_leaf_values(roots[tree : tree + 2], nodes, listed, positions, features, reached)
            np.add.at(totals, reached[:, 0].astype(np.intp), weights[rows])
    return totals


class _NodeRows(NamedTuple):
    node: int
    rows: Array  # int64
    weights: Array  # a shared row has only its share


def _route(
    nodes: Array,
    listed: Array,
    root: int,
    features: Array,
    weights: Array,
    common: CommonShares | None = None,
) -> Iterator[_NodeRows]:
    """Each node's rows, depth first. Sets the nodes' weights and shares on the way."""
    features = np.ascontiguousarray(features, np.float64)
    pending = [iter([_NodeRows(root, np.arange(len(weights)), weights)])]
    while pending:
        reached = next(pending[-1], None)
        if reached is None:
            pending.pop()
            continue
        nodes["weight"][reached.node] = reached.weights.sum()
        yield reached
        if nodes["kind"][reached.node] != LEAF:
            values = features[nodes["feature"][reached.node], reached.rows]
            branches = branches_of(nodes, reached.node, listed, values)
            has_shares = common is not None and common.settle(*reached)
            pending.append(_partition(nodes, reached, branches, has_shares=has_shares))


def _partition(
    nodes: Array, parent: _NodeRows, branches: Array, *, has_shares: bool
) -> Iterator[_NodeRows]:
    """Set the children's shares, unless it has them, and give each its rows."""
    first, n_children = int(nodes["first_child"][parent.node]), nodes["n_children"][parent.node]
    shares, slots = nodes["share"][first : first + n_children], branches - SHARED
    with_value = np.bincount(slots, parent.weights, n_children + 1)[1:]
    # Where no training row has a value, new rows are still shared as they were during growth.
    if with_value.any() and not has_shares:
        shares[:] = with_value / with_value.sum()
    ends = np.bincount(slots, minlength=n_children + 1).cumsum()
    shared, *by_branch = np.split(np.argsort(slots, kind="stable"), ends[:-1])
    for branch, (whole, share) in enumerate(zip(by_branch, shares, strict=True)):
        taken = np.concatenate([whole, shared]) if share > 0 else whole
        weights = parent.weights[taken]
        weights[len(whole) :] *= share
        yield _NodeRows(first + branch, parent.rows[taken], weights)
