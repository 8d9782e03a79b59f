"""A `curl` command that asks a model for a prediction, and that runs as it is pasted."""

import json
import shlex
import time
from typing import Any, NamedTuple

import numpy as np
from fastapi import Request

from cattree.internal.pages import NUMERIC, HasTag, Trained
from cattree.internal.serving import ServedModel
from cattree_service.settings import Settings

# Linux allows an argument 128 KiB, and a terminal may cut a line at 4 KiB.
_MOST_BYTES, _LONGEST_LINE = 2**14, 2**11
_CATEGORIES_TRIED = 100
_DAY = 24 * 3600
# No page holds a key. Without the variable, curl asks for it as the password.
_KEY = '-u "key${CATTREE_API_KEY:+:$CATTREE_API_KEY}"'


class Command(NamedTuple):
    text: str
    has_key: bool
    n_left_out: int  # columns


def predict_url(request: Request) -> str:
    """As the browser would have to spell it, in front of any gateway."""
    headers = request.headers
    host = headers.get("x-forwarded-host", "").partition(",")[0].strip() or request.url.netloc
    return f"{request.url.scheme}://{host}{request.scope['root_path']}/predict"


def curl_command(settings: Settings, url: str, name: str, model: ServedModel) -> Command:
    """Its row has the most important columns first, and as many as fit."""
    trained, shares = model.trained, list(model.importances.values())
    columns, exposure = trained.schema.columns, trained.target.exposure
    used = [at for at, column in enumerate(columns) if not column.unused]
    lines = [f"  {_literal(exposure.name)}: 1"] if exposure else []
    n_wanted, size = len(lines) + len(used), 0
    for at in sorted(used, key=lambda at: -shares[at]):
        line = f"  {_literal(columns[at].name)}: {_literal(_example(trained, at))}"
        if (n_bytes := len(line.encode())) > _LONGEST_LINE:
            continue
        if (size := size + n_bytes) > _MOST_BYTES:
            break
        lines.append(line)
    has_key = bool(settings.api_keys or settings.predict_keys)
    options = [f"curl {shlex.quote(url)}", *[_KEY] * has_key, "-H 'Content-Type: application/json'"]
    body = f'{{"model": "{name}", "rows": [{{\n' + ",\n".join(lines) + "\n}]}"
    return Command(" \\\n  ".join([*options, f"-d '{body}'"]), has_key, n_wanted - len(lines))


def _literal(value: Any) -> str:
    """JSON without the apostrophes that would end its quotes, or anything that copying changes."""
    text = json.dumps(value, ensure_ascii=False).replace("'", "\\u0027")
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def _example(trained: Trained, at: int) -> Any:
    """A value that the column reads without a warning."""
    column, schema = trained.schema.columns[at], trained.schema
    value: Any
    match column.type:
        case "categorical":
            labels = column.categories[:_CATEGORIES_TRIED]
            value = next((each for each in labels if len(str(each)) <= _CATEGORIES_TRIED), None)
        case "text":
            value = "some text"
        case "tags":
            own = (each for each in schema.derived if at in each.sources)
            value = [each.tag for each in own if isinstance(each, HasTag)][:1]
        case "datetime":
            value = column.format_value(_middle(trained, at, time.time() // _DAY * _DAY) // 1)
        case "duration":
            value = f"PT{abs(_middle(trained, at, 60)):.0f}S"
        case "numeric":
            value = json.loads(f"{_middle(trained, at, 1):.5g}")
    return None if column.read_cell(value) is None else value


def _middle(trained: Trained, at: int, default: float) -> float:
    """The median of a column's splits, which lies among its training values."""
    nodes = trained.predictor.forest.nodes
    cuts = nodes["threshold"][(nodes["kind"] == NUMERIC) & (nodes["feature"] == at)]
    cuts = np.sort(cuts[np.isfinite(cuts)])
    if not len(cuts):
        return default
    middle = float(cuts[len(cuts) // 2])
    return middle // 1 if (np.fmod(cuts, 0.5) == 0).all() else middle  # whole, if the values are
