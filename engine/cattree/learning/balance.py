"""Making a model with a log link predict, over its training rows, the total that they have.

Shrinking a logarithm lowers a mean, and only the Poisson deviance is least where the totals agree.
A price list that is a few percent short overall is of little use.
"""

from dataclasses import replace

import numpy as np

from cattree.data.reading import Examples
from cattree.learning.problem import Fit, Problem


def balanced(problem: Problem, fit: Fit, examples: Examples) -> Fit:
    """The same fit, with every prediction multiplied by one factor."""
    predictor = fit.predictor
    if not examples.y.any():
        return fit
    rates = predictor.predict(examples.codes, "SkipTest", problem.threads)[:, 0]
    factor = (examples.weights * examples.y).sum() / (examples.weights * rates).sum()
    validation = fit.validation and (fit.validation[0], fit.validation[1] * factor)
    predictor = replace(predictor, base=predictor.base + np.log(factor))
    return fit._replace(predictor=predictor, validation=validation)
