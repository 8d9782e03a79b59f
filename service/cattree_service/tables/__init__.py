"""Files as users have them -> a stored dataset -> a table for the engine."""

from cattree_service.tables.datasets import TableSummary, convert, load
from cattree_service.tables.sources import MEDIA_TYPES, media_type_of, read_rows

__all__ = ["MEDIA_TYPES", "TableSummary", "convert", "load", "media_type_of", "read_rows"]
