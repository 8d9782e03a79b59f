"""What an answer costs a row, when a tree is pruned or tuned."""

import math

from cattree.learning.problem import Problem
from cattree.runtime.jit import inlined

SQUARED_ERROR, CLASSES, DEVIANCE = range(3)
LEAST_RATE = 1e-150


def judged_by(problem: Problem) -> int:
    if problem.n_classes:
        return CLASSES
    return DEVIANCE if problem.params.loss == "poisson" else SQUARED_ERROR


@inlined
def row_loss(answer: float, truth: float, judged_by: int) -> float:
    """Poisson deviance, or squared error."""
    if judged_by != DEVIANCE:
        return (answer - truth) ** 2
    answer = max(answer, LEAST_RATE)  # A sum of steps can round a tiny rate to 0.
    return 2 * (answer - truth + (truth * math.log(truth / answer) if truth > 0 else 0.0))
