"""A generated table of customers, most of whom leave the free plan and stay on the others."""

import random


def churn_rows(count=300, seed=0):
    chance = random.Random(seed)
    rows = []
    for _ in range(count):
        plan, age = chance.choice(["free", "pro", "team", None]), chance.randint(18, 80)
        risk = {"free": 0.95, "pro": 0.05, "team": 0.9 if age < 40 else 0.1, None: 0.7}[plan]
        zip_code = chance.choice(["00731", "10115", "75001"])
        rows.append({"plan": plan, "zip": zip_code, "age": age, "y": chance.random() < risk})
    return rows
