"""Time zones written by name after a time, as in "13:07 EST" or "13:07 Europe/Paris"."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_NAMES_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "AST EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    0: "GMT UT UTC WET",
    1: "BST CET MEZ WAT WEST",
    2: "CAT CEST EET MESZ SAST",
    3: "EAT EEST MSK TRT",
    4: "GST",
    5: "PKT",
    5.5: "IST",
    7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONES = {
    name: timezone(timedelta(hours=hours))
    for hours, names in _NAMES_BY_HOURS.items()
    for name in names.split()
}
_NORTH_AMERICAN = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}

SHARED_NAME = re.compile(r"\b(?:AST|BST|CDT|CST|GST|IST)\b")
"""Each of these stands for several zones, of which the most widely meant is taken."""


def find_zone(name: str) -> tzinfo | None:
    if name in _NORTH_AMERICAN:
        name = f"America/{_NORTH_AMERICAN[name]}"
    if "/" not in name:
        return _ZONES.get(name)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
