"""A model's parts and their wording, for the pages that show it."""

from cattree.data.kinds.calendar import CalendarPart
from cattree.data.kinds.datetime import MIDNIGHT
from cattree.data.kinds.numeric import Numeric
from cattree.data.kinds.tags import HasTag, Tags
from cattree.data.schema import Column
from cattree.explain.contributions import split_features
from cattree.explain.diagram import COLOURS, Card, class_colour, diagram_of
from cattree.explain.views import headline, promises
from cattree.explain.wording import class_text, counted, label_text, number_text, printable
from cattree.export.offers import offers_of
from cattree.storage.trained import Trained
from cattree.tree.forest import NUMERIC, parents_of

__all__ = [
    "COLOURS",
    "MIDNIGHT",
    "NUMERIC",
    "CalendarPart",
    "Card",
    "Column",
    "HasTag",
    "Numeric",
    "Tags",
    "Trained",
    "class_colour",
    "class_text",
    "counted",
    "diagram_of",
    "headline",
    "label_text",
    "number_text",
    "offers_of",
    "parents_of",
    "printable",
    "promises",
    "split_features",
]
