"""What an answer costs a row, when a tree is pruned or tuned."""

import math

from cattree.learning.problem import Problem
from cattree.runtime.jit import inlined

SQUARED_ERROR, CLASSES, DEVIANCE = range(3)


def judged_by(problem: Problem) -> int:
    if problem.n_classes:
        return CLASSES
    return DEVIANCE if problem.params.loss == "poisson" else SQUARED_ERROR


@inlined
def row_loss(answer: float, truth: float, judged_by: int) -> float:
    """Poisson deviance, or squared error."""
    if judged_by != DEVIANCE:
        return (answer - truth) ** 2
    return 2 * (answer - truth + (truth * math.log(truth / answer) if truth > 0 else 0.0))
