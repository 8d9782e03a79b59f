"""The way from each earlier format of a stored model to today's.

Model files and pickled estimators both take it. A pickled encoder has only `format`, `schema` and
`encoders`.
"""

from collections.abc import Callable
from typing import Any

from cattree.errors import ModelFileError

Plain = dict[str, Any]


def _from_format_1(plain: Plain) -> Plain:
    """It had no derived features or nested objects, and its columns read fewer spellings."""

    def column(stored: Plain | None) -> Plain | None:
        if stored is None:
            return None
        is_foreign = {
            "decimal": stored["type"] != "numeric",
            "spelling": stored["type"] != "datetime",
        }
        own = {name: value for name, value in stored.items() if not is_foreign.get(name)}
        return own | {"legacy": True}

    columns = list(map(column, plain["schema"]["columns"]))
    plain = plain | {"schema": {"columns": columns, "derived": [], "objects": []}}
    if "forest" not in plain:
        return plain
    target = plain["target"] | {"exposure": None}
    return plain | {
        "target": target | {role: column(target[role]) for role in ("column", "weight")},
        "boosted": plain["params"]["algorithm"] == "boosting",
        "time": None,
        "group": None,
        "recounted": False,
        "calibration": None,
        "effects": None,
        "profile": None,
    }


_UPGRADES: tuple[Callable[[Plain], Plain], ...] = (_from_format_1,)
FORMAT = len(_UPGRADES) + 1


def upgraded(plain: Plain) -> Plain:
    if (found := plain["format"]) not in range(1, FORMAT + 1):
        raise ModelFileError(
            f"The model has format {found}, but this release reads formats 1 to {FORMAT}. "
            "Upgrade cattree."
        )
    for upgrade in _UPGRADES[found - 1 :]:
        plain = upgrade(plain)
    return plain
