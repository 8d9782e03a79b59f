"""Rows with a nested field, tags, text, dates and a duration, and targets that follow each."""

from datetime import date, timedelta

import numpy as np

COLUMNS = ["user.plan", "tags", "note", "ordered", "sent", "call"]
_TAGS = ["<b>vip", "mobile", "gift", "new", "bulk", "abroad"]
_FILLERS = (
    "the parcel came today and was left by our door with a note from your driver who said hello "
    "then went on his way while we were out at work until late"
)


def orders(n_rows, seed):
    random, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        ordered = date(2025, 1, 1) + timedelta(int(random.integers(300)))
        wait, minutes = int(random.integers(15)), int(random.integers(1, 90))
        tags = [tag for tag in _TAGS if random.random() < 0.3]
        team = ["repairs", "billing", "sales"][random.integers(3)]
        words = random.choice(_FILLERS.split(), 7).tolist()
        words[random.integers(7)] = {"repairs": "broken", "billing": "invoice"}.get(team, "the")
        plan = ["free", "pro"][random.integers(2)]
        targets = {
            "friday": ordered.weekday() == 4,
            "late": wait > 7,
            "vip": "<b>vip" in tags,
            "refund": team == "repairs",
        }
        cost = sum(targets.values()) + (plan == "pro") + minutes / 60 + random.normal(0, 0.1)
        rows.append(
            {
                "user": {"plan": plan},
                "tags": tags,
                "note": " ".join(words),
                "ordered": str(ordered),
                "sent": str(ordered + timedelta(wait)),
                "call": f"PT{minutes}M",
                **targets,
                "team": team,
                "cost": cost,
            }
        )
    return rows
