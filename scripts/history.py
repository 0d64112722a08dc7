"""Gives one model 90 days of history, by writing its log and scanning it day by day.

Usage: history.py DATAFORGE FOLDER

A second version takes over on day 40. `amount` arrives in cents on days 60 to 63, and again on the
last two. Afterwards, run `dataforge watch --catalog catalog.json` in the folder.
"""

import math
import random
import sqlite3
import subprocess
import sys
from collections.abc import Container, Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import workload
from harness import Aspect, schema_of, write_catalog

TABLE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
FEATURE = "urn:li:mlFeature:(orders,amount)"
ASPECTS: list[Aspect] = [
    schema_of(TABLE, ["at", "amount", "items", "country"]),
    (FEATURE, "mlFeatureProperties", {"sources": [TABLE]}),
    (MODEL, "mlModelProperties", {"name": "Churn risk", "mlFeatures": [FEATURE]}),
]
DAYS, ROWS_A_DAY, LABEL_DELAY, FIRST_SCAN = 90, 600, 2, 21
BROKEN = {*range(60, 64), DAYS - 2, DAYS - 1}
#: Enough scans to tell the story, for a debug build, which takes two seconds over each.
EVENTFUL = {FIRST_SCAN, 39, 57, *range(59, 67), *range(DAYS - 4, DAYS)}
CONFIG = """
[[dataset]]
match = "shop.orders"
source = "orders/"
time_column = "at"

[[model]]
match = "churn"
source = "log/"
time_column = "at"
prediction = "score"
label = { column = "churned", source = "labels/", on = "id" }
version_column = "version"
segments = ["country"]
"""


def chance_of_churn(amount: float, items: int) -> float:
    return 1 / (1 + math.exp(3 * math.log(min(amount, 5)) - 0.4 * (items - 4)))


def write_day(folder: Path, day: int, start: datetime) -> str:
    """Writes the table and the log, and returns the labels, which arrive later."""
    chance = random.Random(day)
    table, log, labels = ["at,amount,items,country"], ["id,at,amount,items,country,score,version"], ["id,churned"]
    for row in range(ROWS_A_DAY):
        at = (start + timedelta(days=row / ROWS_A_DAY)).isoformat()
        amount, items = chance.lognormvariate(0, 0.6), chance.randrange(1, 8)
        sent = amount * (100 if day in BROKEN else 1)
        features = f"{at},{sent:.3f},{items},{chance.choice(['DE', 'FR', 'NL'])}"
        score = chance_of_churn(sent, items if day >= 40 else 4)
        table.append(features)
        log.append(f"{day}-{row},{features},{score:.4f},v{1 + (day >= 40)}")
        labels.append(f"{day}-{row},{int(chance.random() < chance_of_churn(amount, items))}")
    workload.write(folder / "orders" / f"{day}.csv", "\n".join(table) + "\n")
    workload.write(folder / "log" / f"{day}.csv", "\n".join(log) + "\n")
    return "\n".join(labels) + "\n"


def play(binary: str, folder: Path, flags: list[str], environment: dict[str, str], scanned: Container[int]) -> None:
    """Scans at the end of the `scanned` days. The flags and environment name a catalog that holds `ASPECTS`."""
    workload.write(folder / "dataforge.toml", CONFIG)
    first = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=DAYS)
    labels = []
    for day in range(DAYS):
        labels.append(write_day(folder, day, first + timedelta(days=day)))
        if day >= LABEL_DELAY:
            workload.write(folder / "labels" / f"{day}.csv", labels[day - LABEL_DELAY])
        if day in scanned:
            now = (first + timedelta(days=day + 1)).isoformat()
            scan = [binary, "scan", *flags, "--fail-on", "never", "--now", now]
            subprocess.run(scan, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def build(binary: str, folder: Path) -> None:
    write_catalog(folder / "catalog.json", ASPECTS)
    play(binary, folder, ["--catalog", "catalog.json"], {}, range(FIRST_SCAN, DAYS))


def lend(folder: Path, models: Iterable[str]) -> None:
    """Copies the model's metrics and scores to `models`, in the folder's state."""
    copy = """INSERT OR REPLACE INTO records (scope, kind, id, body) SELECT scope, kind, ?, body FROM records
              WHERE scope = ? AND kind IN ('check:performance', 'check:prediction') AND id = ?"""
    with closing(sqlite3.connect(next(folder.rglob("state.db")), timeout=60)) as state:
        [scope] = state.execute("SELECT scope FROM records WHERE kind = 'board'").fetchone()
        state.executemany(copy, ((model, scope, MODEL) for model in models))
        state.commit()


if __name__ == "__main__":
    build(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))
