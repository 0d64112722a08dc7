"""Times the Python functions on each kind of data frame, beside the same rows in Parquet files.

Usage: measure_python.py [ROWS...]

It needs dataforge-agent, pandas, Polars and pyarrow. A cell is wall seconds and, in brackets, CPU seconds: each the
median of nine calls.
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from harness import Aspect, write_catalog

import dataforge_agent

TABLE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
CALLS = 9
TEXTS = {f"s{size}": size for size in (3, 30, 300)}
KINDS: dict[str, Callable[[Any], object]] = {
    "pandas, object strings": lambda data: data,
    "pandas, Arrow strings": lambda data: data.astype(dict.fromkeys(TEXTS, "string[pyarrow]")),
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
}


def frame(rows: int, seed: int) -> Any:
    """Twenty columns: eleven floats, four integers, three of text, a score and a label."""
    random = np.random.default_rng(seed)
    columns: dict[str, Any] = {f"x{n}": random.lognormal(0, 0.5, rows).round(2 + n) for n in range(11)}
    columns |= {f"n{n}": random.poisson(3**n, rows) for n in range(4)}
    for name, size in TEXTS.items():
        labels = np.array([f"label {n}" for n in range(size)], object)
        columns[name] = pd.Series(labels[random.integers(size, size=rows)], dtype=object)
    columns["score"] = 1 / (1 + np.exp(2 * (columns["x1"] - columns["x0"])))
    columns["label"] = random.random(rows) < columns["score"]
    return pd.DataFrame(columns)


def seconds(calls: list[Callable[[], object]]) -> list[Any]:
    """The wall and CPU time of each, with the binary's. They take turns, so that a busy spell falls on all."""

    def now() -> Any:
        usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        return np.array([time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)])

    def spent(call: Callable[[], object]) -> Any:
        start = now()
        call()
        return now() - start

    return list(np.median([[spent(call) for call in calls] for _ in range(CALLS)], axis=0))


def scan(before: Any, after: Any) -> object:
    return dataforge_agent.scan(sources={"orders": after}, references={"orders": before}, catalog="catalog.json")


def measure(rows: int) -> None:
    frames = [frame(rows, seed) for seed in (1, 2)]
    files = ["reference.parquet", "current.parquet"]
    for data, file in zip(frames, files, strict=True):
        data.to_parquet(file)
    kinds: list[list[Any]] = [files, *([convert(data) for data in frames] for convert in KINDS.values())]
    functions: dict[str, Callable[..., object]] = {
        "drift": dataforge_agent.drift,
        "performance": partial(dataforge_agent.performance, prediction="score", label="label"),
        "scan": scan,
    }
    for name, function in functions.items():
        times = seconds([partial(function, *sides) for sides in kinds])
        print(f"| `{name}` | {rows:,} |", " | ".join(f"{wall:.3f} ({cpu:.3f})" for wall, cpu in times), "|")


def main() -> None:
    aspects: list[Aspect] = [
        (TABLE, "datasetProperties", {}),
        (MODEL, "mlModelTrainingData", {"trainingData": [{"dataset": TABLE}]}),
    ]
    print("| Function | Rows a side | Parquet |", " | ".join(KINDS), "|\n" + "|---" * (len(KINDS) + 3) + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_catalog(Path("catalog.json"), aspects)
        for rows in map(int, sys.argv[1:] or ["100000", "1000000"]):
            measure(rows)


if __name__ == "__main__":
    main()
