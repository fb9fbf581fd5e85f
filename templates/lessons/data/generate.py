"""Write the generated tables of the built-in lessons beside this file. None of them describes anything real.

heights.csv is not generated: README.md gives its source.
"""

from pathlib import Path

import numpy as np


def advertising(random):
    wechat, weibo, others = (random.uniform(0, top, 200).round(1) for top in (1400, 240, 300))
    sales = 4 + 0.011 * wechat + 0.03 * weibo + random.normal(0, 1.5, 200)
    return {"wechat": wechat, "weibo": weibo, "others": others, "sales": sales.round(1)}


def wave(random):
    x = np.linspace(-1, 1, 40).round(2)
    return {"x": x, "y": (np.sin(np.pi * x) + random.normal(0, 0.25, 40)).round(2)}


def deliveries(random):
    km = np.arange(1, 13)
    minutes = (10 + 3 * km + random.normal(0, 1.5, 12)).round()
    minutes[10] += 50  # a flat tyre
    return {"km": km, "minutes": minutes}


def exams(random):
    hours, sleep = random.uniform(0, 10, 80).round(1), random.uniform(4, 9, 80).round(1)
    chance = 1 / (1 + np.exp(-(0.9 * hours + 0.9 * sleep - 10.2)))
    return {"hours": hours, "sleep": sleep, "passed": 1 * (random.uniform(size=80) < chance)}


def seedlings(random):
    warmth, water = (random.uniform(-2, 2, 150).round(2) for _ in range(2))
    chance = 1 / (1 + np.exp(-2.5 * (2.1 - warmth**2 - water**2)))
    return {"warmth": warmth, "water": water, "grew": 1 * (random.uniform(size=150) < chance)}


def as_csv(make):
    columns = make(np.random.RandomState(0))  # NumPy promises never to change this generator's numbers
    rows = (",".join(f"{value + 0:g}" for value in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows]) + "\n"


TABLES = {f"{make.__name__}.csv": make for make in (advertising, wave, deliveries, exams, seedlings)}

if __name__ == "__main__":
    for name, make in TABLES.items():
        Path(__file__).with_name(name).write_text(as_csv(make))
