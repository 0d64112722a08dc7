"""Times the Python functions on each kind of data frame, beside the same rows in Parquet files.

Usage: measure_python.py [ROWS...]

It needs dataforge-agent, pandas, Polars and pyarrow. Each figure is the median of five calls.
"""

import json
import os
import statistics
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

import dataforge_agent

TABLE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"
CALLS = 5


def frame(rows: int, seed: int) -> Any:
    """Twenty columns: eleven floats, four integers, three of text, a score and a label."""
    random = np.random.default_rng(seed)
    columns: dict[str, Any] = {f"x{n}": random.lognormal(0, 0.5, rows).round(2 + n) for n in range(11)}
    columns |= {f"n{n}": random.poisson(3**n, rows) for n in range(4)}
    for size in (3, 30, 300):
        columns[f"s{size}"] = (
            pd.Series([f"label {n}" for n in range(size)]).take(random.integers(size, size=rows)).array
        )
    columns["score"] = 1 / (1 + np.exp(2 * (columns["x1"] - columns["x0"])))
    columns["label"] = random.random(rows) < columns["score"]
    return pd.DataFrame(columns)


def seconds(call: Callable[[], object]) -> str:
    """Wall time, and in brackets the CPU time of this process and the binary."""
    walls, cpus = [], []
    for _ in range(CALLS):
        wall, cpu = time.perf_counter(), sum(os.times()[:4])
        call()
        walls.append(time.perf_counter() - wall)
        cpus.append(sum(os.times()[:4]) - cpu)
    return f"{statistics.median(walls):.2f} ({statistics.median(cpus):.2f})"


def scan(before: Any, after: Any) -> object:
    return dataforge_agent.scan(sources={"orders": after}, references={"orders": before}, catalog="catalog.json")


def measure(rows: int) -> None:
    frames = [frame(rows, seed) for seed in (1, 2)]
    files = ["reference.parquet", "current.parquet"]
    for data, file in zip(frames, files, strict=True):
        data.to_parquet(file)
    kinds = [files, frames, [pl.from_pandas(data) for data in frames], [pa.table(data) for data in frames]]
    functions: dict[str, Callable[..., object]] = {
        "drift": dataforge_agent.drift,
        "performance": partial(dataforge_agent.performance, prediction="score", label="label"),
        "scan": scan,
    }
    for name, function in functions.items():
        print(f"| `{name}` | {rows:,} |", " | ".join(seconds(partial(function, *sides)) for sides in kinds), "|")


def main() -> None:
    aspects = [(TABLE, "datasetProperties", {}), (MODEL, "mlModelTrainingData", {"trainingData": [{"dataset": TABLE}]})]
    records = [{"entityUrn": urn, "aspectName": name, "aspect": {"json": value}} for urn, name, value in aspects]
    print("| Function | Rows a side | Parquet | pandas | Polars | Arrow |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("catalog.json").write_text(json.dumps(records))
        for rows in map(int, sys.argv[1:] or ["100000", "1000000"]):
            measure(rows)


if __name__ == "__main__":
    main()
