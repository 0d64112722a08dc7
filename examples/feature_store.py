"""A command source: prints a feature store's rows for dataforge.

    [[dataset]]
    match = "*driver_stats*"
    source = { command = ["python3", "examples/feature_store.py"], timeout = "2m", env = ["FEATURE_STORE_*"] }
    time_column = "event_time"

Replace `fetch` with a call to your store. The rest is all that dataforge asks of a program: rows on
stdout, and a failing exit when they are not all there, which any uncaught exception gives.
"""

import json
import os
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TypedDict

HISTORY = timedelta(days=28)


class Row(TypedDict):
    event_time: str
    city: str
    trips_today: int
    rating: float | None


def fetch(start: datetime, end: datetime) -> Iterator[Row]:
    """Stands in for a store: a row a minute, the same whenever it is asked for."""
    for minute in range(int(start.timestamp()) // 60, int(end.timestamp()) // 60):
        draw = random.Random(minute)
        yield Row(
            event_time=datetime.fromtimestamp(minute * 60, UTC).isoformat(),
            city=draw.choice(["Lagos", "Lima", "Lyon"]),
            trips_today=int(draw.expovariate(1 / 8)),
            rating=None if draw.random() < 0.05 else round(min(5.0, draw.gauss(4.5, 0.3)), 2),
        )


def asked_time(variable: str, otherwise: datetime) -> datetime:
    """dataforge sets these variables when it needs only a window of the rows."""
    text = os.environ.get(variable)
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else otherwise


def main() -> None:
    end = asked_time("DATAFORGE_END", datetime.now(UTC))
    start = asked_time("DATAFORGE_START", end - HISTORY)
    sys.stdout.writelines(json.dumps(row) + "\n" for row in fetch(start, end))


if __name__ == "__main__":
    main()
