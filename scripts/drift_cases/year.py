"""Builds streams of daily loads from small public tables, with a fault planted every few weeks.

Each stream is a folder: a Parquet file for each day, a catalog with one model, a config, and a `story.json` that
says which files arrive before each scan and which days are clean. A day counts as clean when nothing was planted
in it or in the day before, although real data also changes by itself.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from faults import ON_LABELS, ON_NUMBERS
from plant import displacement
from tables import TABLES, TIME, TROUBLED, Table

STREAMS = ("MplsStops", "delta", "three_stores", "pizzaplace", "envoy")
FIRST_SCAN, FAULT_DAYS, DAYS_APART, MOST_DAYS = 56, 4, 18, 365
# How much of a day's distribution a fault must move, on each of its days.
LEAST_DISPLACEMENT = 0.25
DATASET = "urn:li:dataset:(urn:li:dataPlatform:postgres,events,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,watched,PROD)"
CONFIG = f'''[[dataset]]
source = "rows/"
time_column = "{TIME}"

[[model]]
inputs = ["{DATASET}"]
'''


def damage(days: list[pd.DataFrame], table: Table, rng: np.random.Generator) -> dict[str, object]:
    """Damages one column in the same way on each day, in place."""
    while True:
        name = str(rng.choice(table.targets))
        faults = ON_NUMBERS if days[0][name].dtype.kind == "f" else ON_LABELS
        kind = str(rng.choice(sorted(faults)))
        intact = pd.concat([day[name] for day in days])
        damaged = faults[kind](intact, rng).astype(intact.dtype)
        if all(displacement(day[name], damaged[day.index]) >= LEAST_DISPLACEMENT for day in days):
            for day in days:
                day[name] = damaged[day.index]
            return {"kind": kind, "column": name, "checks": [], "lag": 0}


def write_stream(table: Table, folder: Path, rng: np.random.Generator) -> None:
    frame = table.load_with_trouble()
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))
    start = frame[TIME].min().normalize()
    number = (frame[TIME] - start).dt.days
    troubled = set(number[frame.pop(TROUBLED)])
    days = [frame[number == day].copy() for day in range(min(int(number.max()), MOST_DAYS))]
    # Days with real trouble, or with no rows, are neither clean nor planted.
    unclean = troubled | {day for day, rows in enumerate(days) if rows.empty}
    episodes = []
    for first in range(FIRST_SCAN + 10 + int(rng.integers(7)), len(days) - FAULT_DAYS - 2, DAYS_APART):
        planted = range(first, first + FAULT_DAYS)
        if unclean.isdisjoint(planted):
            fault = damage([days[day] for day in planted], table, rng)
            episodes.append(fault | {"first": first - FIRST_SCAN, "last": planted[-1] - FIRST_SCAN})
            unclean.update(planted)

    folder.mkdir(parents=True)
    for day, rows in enumerate(days):
        rows.to_parquet(folder / f"{day:03}.parquet", index=False)
    scans = [
        {
            "scan_at": f"{start + pd.Timedelta(days=day + 1, hours=7):%Y-%m-%dT%H:%M:%SZ}",
            "delivers": {f"rows/{n:03}.parquet": f"{n:03}.parquet" for n in range(day * (day > FIRST_SCAN), day + 1)},
            "is_clean": unclean.isdisjoint([day - 1, day]),
        }
        for day in range(FIRST_SCAN, len(days))
    ]
    catalog: list[dict[str, object]] = [
        {"entityType": urn.split(":")[2], "entityUrn": urn, "changeType": "UPSERT", "aspectName": aspect}
        | {"aspect": {"json": {}}}
        for urn, aspect in ((DATASET, "datasetProperties"), (MODEL, "mlModelProperties"))
    ]
    (folder / "story.json").write_text(json.dumps({"days": scans, "episodes": episodes}))
    (folder / "catalog.json").write_text(json.dumps(catalog))
    (folder / "dataforge.toml").write_text(CONFIG)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    arguments = parser.parse_args()
    for table in TABLES:
        if table.family in arguments.streams:
            rng = np.random.default_rng([arguments.seed, STREAMS.index(table.family)])
            write_stream(table, arguments.folder / table.family, rng)


if __name__ == "__main__":
    main()
