"""The losses, a class and a file each."""

from cattree.losses.logistic import Logistic
from cattree.losses.loss import Loss
from cattree.losses.softmax import Softmax
from cattree.losses.squared import Squared
from cattree.params import Params


def loss_for(params: Params, n_classes: int) -> Loss:
    """`n_classes` is 0 for regression."""
    if n_classes:
        return Logistic() if n_classes == 2 else Softmax(n_classes)
    return Squared()
