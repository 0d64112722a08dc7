"""Rewrites a pair of Parquet files in the shapes that are timed in docs/figures.md.

Usage: speed_inputs.py REFERENCE CURRENT FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, feather

SMALL_FILES = 5_000
WIDE_COLUMNS = 1_000
DAYS = 56


def wide(table: pa.Table) -> pa.Table:
    """The same cells, with blocks of rows side by side."""
    blocks = WIDE_COLUMNS // table.num_columns
    rows = table.num_rows // blocks
    return pa.table(
        {f"{name}_{i}": table[name].slice(i * rows, rows) for i in range(blocks) for name in table.column_names}
    )


def with_time(table: pa.Table) -> pa.Table:
    seconds = np.linspace(0, DAYS * 86_400, table.num_rows, endpoint=False).astype("timedelta64[s]")
    return table.append_column("at", pa.array(np.datetime64("2024-01-01") + seconds))


def write_shapes(table: pa.Table, folder: Path, side: str) -> None:
    pq.write_table(table, folder / f"{side}.zstd.parquet", compression="zstd")
    pq.write_table(wide(table), folder / f"{side}.wide.parquet")
    pq.write_table(with_time(table), folder / f"{side}.time.parquet")
    pq.write_table(table.sort_by(table.column_names[0]), folder / f"{side}.sorted.parquet")
    feather.write_feather(table, folder / f"{side}.arrow")
    csv.write_csv(wide(table), folder / f"{side}.wide.csv")
    csv.write_csv(table, folder / f"{side}.quoted.csv")
    for codec, suffix in (("gzip", "gz"), ("zstd", "zst")):
        with pa.CompressedOutputStream(str(folder / f"{side}.csv.{suffix}"), codec) as stream:
            csv.write_csv(table, stream)
    pl.DataFrame(table).write_ndjson(folder / f"{side}.jsonl")
    rows = table.num_rows // SMALL_FILES
    for suffix, write in (("parquet", pq.write_table), ("csv", csv.write_csv)):
        parts = folder / f"{side}.small-{suffix}"
        parts.mkdir(exist_ok=True)
        for i in range(SMALL_FILES):
            write(table.slice(i * rows, rows), parts / f"part-{i:05}.{suffix}")


def main() -> None:
    reference, current, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for side, path in (("reference", reference), ("current", current)):
        write_shapes(pq.read_table(path), folder, side)


if __name__ == "__main__":
    main()
