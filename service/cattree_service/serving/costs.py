"""Whether a request is light or heavy, judged by its size and the model's before any work is done.

Light work takes up to about a tenth of a second.
"""

from cattree.internal.serving import ServedModel, available_threads
from cattree_service.bodies.sizes import SMALL_BODY

# On one core a thread adds no parallelism and costs a tenth, so the loop takes a few milliseconds.
_CELLS_ON_THE_LOOP, _WORK_ON_THE_LOOP = (
    (2**10, 2**18) if available_threads() > 1 else (2**15, 2**26)
)
# Splitting text into words takes far longer than parsing it.
_TEXT_BYTES_ON_THE_LOOP, _TEXT_BYTES_IN_A_THREAD = 2**12, 2**18
_LONG_FACTOR = 16


def fits_the_loop(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    """Whether a prediction is so short that handing it to a thread would not pay."""
    if model.reads_words and n_bytes > _TEXT_BYTES_ON_THE_LOOP:
        return False
    return n_rows == 1 or (
        n_rows * model.n_features <= _CELLS_ON_THE_LOOP
        and n_rows * model.n_tree_values <= _WORK_ON_THE_LOOP
    )


def is_light_prediction(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    """Also for an evaluation."""
    return (
        n_bytes <= (_TEXT_BYTES_IN_A_THREAD if model.reads_words else SMALL_BODY)
        and n_rows * (model.n_features + model.n_outputs) <= 2**18
        and n_rows * model.n_tree_values <= 2**30
    )


def is_light_comparison(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    """Each of the two versions gets half of the time."""
    return is_light_prediction(model, 2 * n_rows, 2 * n_bytes)


def is_light_encoding(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    return is_light_prediction(model, n_rows, n_bytes) and n_rows * model.n_encodings <= 2**17


def is_light_explanation(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    """Each row visits every node, and a single tree's paths are written out in Python."""
    return (
        n_bytes <= 2**16
        and n_rows * model.n_features * model.n_outputs <= 2**14
        and n_rows * model.n_tree_values <= 2**19
    )


def is_long_explanation(model: ServedModel, n_rows: int, n_bytes: int) -> bool:
    """Whether it is far from light. A few rows never are, however large the model."""
    return not is_light_explanation(model, n_rows // _LONG_FACTOR, n_bytes // _LONG_FACTOR)


def is_light_view(model: ServedModel) -> bool:
    """For a tree or a report. A node costs about as much as ten categories."""
    return 10 * model.largest_tree + model.n_categories <= 2**14


def is_light_overview(model: ServedModel) -> bool:
    """Its drift is judged a column at a time, in Python."""
    return model.n_columns <= 2**8


def is_light_export(model: ServedModel) -> bool:
    return 5 * model.n_tree_values + model.n_categories <= 2**14
