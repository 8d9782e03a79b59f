"""Decision trees for raw categorical data.

The names here, and those of `cattree.sklearn`, are the public ones. All other modules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cattree.errors import CattreeError, InputError, ModelFileError

if TYPE_CHECKING:
    from cattree.model import Model, load
    from cattree.training import train

__all__ = ["CattreeError", "InputError", "Model", "ModelFileError", "load", "train"]

# These need numba, whose import a client or the command line should not have to wait for.
_HOMES = {"Model": "cattree.model", "load": "cattree.model", "train": "cattree.training"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cattree' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
