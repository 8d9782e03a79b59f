"""A model as one SQL query: a chain of steps, from a table's raw columns to its predictions.

Each step is short enough for every engine's limits, and carries the table's row along as `_row`.
The query's own columns start with an underscore. A user's text stands only within quotes.
"""

from cattree.data.values import quote
from cattree.errors import InputError
from cattree.export.plan import Plan
from cattree.export.sql.dialects import DIALECTS
from cattree.export.sql.features import Features
from cattree.export.sql.names import check_names, input_names
from cattree.export.sql.outputs import outputs_of
from cattree.export.sql.query import Query
from cattree.export.sql.trees import Trees


def write(plan: Plan, dialect: str = "duckdb", table: str = "data") -> str:
    if dialect not in DIALECTS:
        raise InputError("invalid_params", f"dialect must be one of {', '.join(DIALECTS)}.")
    if not isinstance(table, str) or not DIALECTS[dialect].can_name(table):
        raise InputError("invalid_params", f"table: {quote(table)} is no name in {dialect}.")
    check_names(plan, dialect)
    query = Query(DIALECTS[dialect], table, input_names(plan))
    trees = Trees(plan, query, Features(plan, query))
    query.fence = query.sql.late_fence
    scores = trees.add_boosted() if plan.boosted else trees.add_single()
    return query.finish(outputs_of(plan, query, scores))
