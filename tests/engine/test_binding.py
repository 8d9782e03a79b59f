"""Kernels that get their tables by address."""

import gc
from copy import deepcopy

import numpy as np
import pytest

from cattree.encoders.statistics import Statistic
from cattree.encoders.stored import EncodedSource, Encoders

pytestmark = pytest.mark.kernel


def test_a_bound_kernel_and_its_copy_each_keep_their_own_tables():
    source = EncodedSource((0,), np.array([[3, 1]], np.uint32), np.ones((2, 1)))
    encoders = Encoders(1, [source], [Statistic("Counter", 0.0, 1.0, None, 0, 1)], {})
    identify, codes = encoders.identify, np.array([[0.0, 1.0, 2.0]])
    copy, slots = deepcopy(identify), encoders.lookup.slots
    del encoders
    gc.collect(0)
    assert identify(codes)[1].tolist() == [[2, 0, 1]]
    slots[:] = 0
    assert identify(codes)[1].tolist() == [[0, 0, 0]]
    assert copy(codes)[1].tolist() == [[2, 0, 1]]
