"""Models written for other programs to run. `plan.py` describes a model for every format.

A format is a module with `write(plan, **options)`, imported when it is first asked for.
"""

from importlib import import_module
from typing import get_args

from cattree.errors import InputError
from cattree.export.plan import plan_of
from cattree.params import ExportFormat
from cattree.storage.trained import Trained


def export(
    trained: Trained, format: str, dialect: str | None, table: str | None, threshold: float | None
) -> str | bytes:
    if format not in (formats := get_args(ExportFormat)):
        raise InputError("invalid_params", f"format must be {' or '.join(formats)}.")
    options = {"dialect": dialect, "table": table}
    given = {name: value for name, value in options.items() if value is not None}
    if given and format != "sql":
        raise InputError("invalid_params", f"Only the format sql takes {' or '.join(given)}.")
    written: str | bytes = import_module(f"{__name__}.{format}").write(
        plan_of(trained, threshold), **given
    )
    return written
