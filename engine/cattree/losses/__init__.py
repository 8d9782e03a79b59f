"""The losses, a class and a file each."""

from cattree.losses.absolute import Absolute
from cattree.losses.gamma import Gamma
from cattree.losses.logistic import Logistic
from cattree.losses.loss import Loss
from cattree.losses.pinball import Pinball
from cattree.losses.poisson import Poisson
from cattree.losses.softmax import Softmax
from cattree.losses.squared import Squared
from cattree.losses.tweedie import Tweedie
from cattree.params import LossName, Params

_REGRESSION: dict[LossName, type[Loss]] = {
    "squared": Squared,
    "absolute": Absolute,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


def loss_for(params: Params, n_classes: int) -> Loss:
    """`n_classes` is 0 for regression."""
    if n_classes:
        return Logistic() if n_classes == 2 else Softmax(n_classes)
    if params.quantiles:
        return Pinball(params.quantiles)
    return _REGRESSION[params.loss or "squared"].of(params)
