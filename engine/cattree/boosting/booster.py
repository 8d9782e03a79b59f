"""Boosting on one set of rows.

Each order of the rows gives its own noisy encodings. One chain of trees over several orders would
average that noise away, trust the encodings too much, and overshoot on new rows. So each order
gets a chain of its own, and the model is the chains' mean. With n chains, each has 1/n of the trees
and n times the learning rate.
"""

from cattree.boosting.chain import BoostingTarget, Chain
from cattree.data.heap import release_freed_memory
from cattree.data.reading import Examples
from cattree.learning.problem import Problem
from cattree.learning.training_table import table_for_boosting
from cattree.losses.loss import Scored
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.scoring.predictor import Predictor
from cattree.tree.forest import Forest, join

_HIGHEST_RATE = 0.25  # of a chain; above it, orders have to share chains
_SCORES_A_ROUND = 250_000


def most_chains(learning_rate: float) -> int:
    return max(int(_HIGHEST_RATE / learning_rate), 1)


class Booster:
    """Adds trees, and follows the loss of the validation rows, which it never fits."""

    def __init__(
        self, problem: Problem, params: Params, examples: Examples, validation: Examples | None
    ) -> None:
        self._encoders, table, self._views = table_for_boosting(
            problem, params, examples, validation
        )
        loss, weights = problem.loss, problem.weights(examples)
        base = loss.start(examples.y, weights)
        self._target = BoostingTarget(loss, examples.y, weights, base, problem.trends)
        self._validation = (
            None if validation is None else (validation.y, problem.weights(validation, examples))
        )
        self._seed = int(problem.random("boosting").integers(2**62))
        self._rate, self._threads = params.learning_rate or 1.0, problem.threads
        n_chains = min(len(self._views), most_chains(self._rate))
        threads = max(problem.threads // n_chains, 1)
        self._chains = [
            Chain(table, len(self._views[0]), self._target, params, threads)
            for _ in range(n_chains)
        ]
        self._scores_validation = self._chains[0].scores[len(weights) :].copy()
        release_freed_memory(len(weights))
        self.trees: list[Forest] = []
        self.losses: list[float] = []  # of the validation rows after each tree, as a weighted sum

    def add_trees(self, count: int) -> None:
        # A round holds each of its trees' scores for the validation rows.
        most = max(_SCORES_A_ROUND // max(self._scores_validation.size, 1), len(self._chains))
        for done in range(0, count, most):
            self._add_round(min(most, count - done))

    def finish(self) -> None:
        """Free the table and the chains. No tree can be added afterwards."""
        self._chains.clear()
        release_freed_memory(len(self._target.y))

    def _add_round(self, count: int) -> None:
        n_chains, n_fitted = len(self._chains), len(self._target.y)
        wanted = range(len(self.trees), len(self.trees) + count)
        grown: dict[int, tuple[Forest, Array]] = {}

        def extend(own: int) -> None:
            chain = self._chains[own]
            with chain.team:
                for index in wanted[(own - wanted.start) % n_chains :: n_chains]:
                    before = chain.scores[n_fitted:].copy()
                    columns = self._views[index % len(self._views)]
                    tree = chain.add_tree(columns, self._rate * n_chains, self._seed + index)
                    tree.values[:] /= n_chains
                    grown[index] = tree, (chain.scores[n_fitted:] - before) / n_chains

        map_in_threads(extend, range(n_chains), self._threads)
        for tree, change in map(grown.__getitem__, wanted):
            self.trees.append(tree)
            if self._validation is not None:
                self._scores_validation += change
                scored = Scored(*self._validation, self._scores_validation)
                self.losses.append(self._target.loss.stopping_total(scored))

    def predictor(self, n_trees: int) -> Predictor:
        return Predictor(
            self._encoders,
            join(self.trees[:n_trees]),
            self._target.base,
            self._target.loss.link,
            boosted=True,
        )
