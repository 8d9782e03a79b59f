"""Short ways to read a table in a test."""

import math

import pytest

from cattree.data.reading import read_training
from cattree.errors import InputError
from cattree.limits import Limits
from cattree.params import TrainOptions


def read(data, target="y", limits=None, **options):
    return read_training(data, TrainOptions(target=target, **options), limits or Limits())


def read_one(values, declared=None, **options):
    """Read a table whose only feature is `c`."""
    labels = [("a", "b")[row % 2] for row in range(len(values))]
    return read({"c": values, "y": labels}, types={"c": declared} if declared else {}, **options)


def with_nones(numbers):
    return [None if math.isnan(number) else number for number in numbers.tolist()]


def trained_values(training):
    return with_nones(training.examples.codes[0])


def predicted_values(training, values, **options):
    codes, notices = training.schema.read([{"c": value} for value in values], **options)
    return with_nones(codes[0]), notices


def warned(notices):
    return [(notice.code, notice.column) for notice in notices]


def refusal(action, *arguments, **options):
    with pytest.raises(InputError) as caught:
        action(*arguments, **options)
    caught.value.detail.encode()  # A message must always be fit to send.
    return caught.value


def outcome(training):
    """Everything about a reading that must not depend on how the table arrived."""
    examples = training.examples
    arrays = [with_nones(array) for array in (*examples.codes, examples.y, examples.weights)]
    columns = [(c.name, c.type, repr(c.categories)) for c in training.schema.columns]
    return columns, repr(training.target.classes), arrays, training.sha256
