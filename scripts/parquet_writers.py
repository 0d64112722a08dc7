"""Writes one table with pyarrow, Polars and DuckDB, in every page version and common codec.

Usage: parquet_writers.py FOLDER. Each writer's files go in a subfolder, and `nulls.json` holds the
missing values of each column, for the test `parquet_writers` in the adapters crate.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS = 60_000
ROW_GROUP = 25_000


def table() -> pa.Table:
    rng = np.random.default_rng(7)

    def some(share: float) -> np.ndarray:
        return rng.random(ROWS) < share

    normal = rng.normal(size=ROWS)
    cents = rng.integers(-99_999, 99_999, ROWS)
    moments = np.datetime64("2024-01-01", "us") + np.sort(rng.integers(0, 20 * 86_400_000_000, ROWS))
    point = {"x": pa.array(normal, mask=some(0.1)), "tag": pa.array(rng.choice(["a", "b"], ROWS), mask=some(0.2))}
    return pa.table(
        {
            "double": pa.array(normal, mask=some(0.05)),
            "special": np.where(some(0.1), rng.choice([np.nan, np.inf, -np.inf, -0.0], ROWS), normal),
            "float": normal.astype(np.float32),
            "sorted": np.sort(normal),
            "zeros": np.where(some(0.9), 0, normal.round(2)),
            "constant": np.full(ROWS, 5),
            "int8": pa.array(rng.integers(-128, 128, ROWS, np.int8), mask=some(0.5)),
            "uint16": rng.integers(0, 2**16, ROWS, np.uint16),
            # DuckDB's V2 pages overflow on wider 32-bit ranges, and pyarrow cannot read them either.
            "int32": rng.integers(-(2**29), 2**29, ROWS, np.int32),
            "uint32": rng.integers(0, 2**30, ROWS, np.uint32),
            "uint64": rng.integers(0, 2**64, ROWS, np.uint64),
            "huge": 2**60 + rng.integers(0, 1000, ROWS),
            "sparse": pa.array(rng.poisson(3, ROWS), mask=some(0.999)),
            "missing": pa.nulls(ROWS, pa.float64()),
            "decimal": pa.array([Decimal(int(x)).scaleb(-2) for x in cents], pa.decimal128(9, 2)),
            "long_decimal": pa.array([Decimal(int(x)).scaleb(-2) for x in cents], pa.decimal128(30, 2)),
            "flag": pa.array(some(0.3), mask=some(0.1)),
            "rare_flag": some(0.002),
            "label": pa.array(rng.choice(["web", "ios", "", "télé"], ROWS), mask=some(0.02)),
            "zipf": [f"merchant {x}" for x in rng.zipf(1.3, ROWS)],
            "id": [f"{x:040x}" for x in rng.permutation(ROWS)],
            "binary": pa.array([bytes([x, 255]) for x in rng.integers(0, 9, ROWS)]),
            "at": pa.array(moments, pa.timestamp("us", "UTC"), mask=some(0.01)),
            "day": moments.astype("datetime64[D]"),
            "point": pa.StructArray.from_arrays(list(point.values()), list(point), mask=pa.array(some(0.1))),
            "list": pa.array([[1, 2]] * ROWS),
            "after_list": rng.integers(0, 5, ROWS),
        }
    )


def write_pyarrow(data: pa.Table, folder: Path) -> None:
    encodings = {"double": "BYTE_STREAM_SPLIT", "int32": "DELTA_BINARY_PACKED", "id": "DELTA_BYTE_ARRAY"}
    required = pa.schema(field.with_nullable(data[field.name].null_count > 0) for field in data.schema)
    variants: dict[str, dict[str, object]] = {
        **{codec: {"compression": codec} for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")},
        "plain": {"use_dictionary": False},
        "small-pages": {"data_page_size": 1000, "dictionary_pagesize_limit": 4000, "write_batch_size": 77},
        "encodings": {"use_dictionary": False, "column_encoding": encodings},
        "int96": {"use_deprecated_int96_timestamps": True, "store_schema": False},
        "checksums": {"write_page_checksum": True, "write_page_index": True, "store_decimal_as_integer": True},
    }
    for version in ("1.0", "2.0"):
        for name, options in variants.items():
            path = folder / f"{name}-v{version[0]}.parquet"
            pq.write_table(data, path, row_group_size=ROW_GROUP, data_page_version=version, **options)
        pq.write_table(data.cast(required), folder / f"required-v{version[0]}.parquet", data_page_version=version)


def write_polars(data: pa.Table, folder: Path) -> None:
    frame = pl.DataFrame(data)
    frame.write_parquet(folder / "default.parquet")
    frame.write_parquet(folder / "lz4.parquet", compression="lz4", row_group_size=ROW_GROUP)
    frame.write_parquet(folder / "small-pages.parquet", compression="snappy", data_page_size=2000)


def write_duckdb(data: pa.Table, folder: Path) -> None:
    connection = duckdb.connect()
    connection.register("data", data)
    for version in ("v1", "v2"):
        for codec in ("snappy", "zstd"):
            options = f"parquet_version {version}, compression {codec}, row_group_size {ROW_GROUP}"
            connection.execute(f"copy data to ? (format parquet, {options})", [f"{folder}/{codec}-{version}.parquet"])


def main() -> None:
    folder, data = Path(sys.argv[1]), table()
    for name, write in (("pyarrow", write_pyarrow), ("polars", write_polars), ("duckdb", write_duckdb)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        write(data, folder / name)
    flat = data.flatten()
    nulls = {name: pc.sum(pc.is_null(flat[name], nan_is_null=True)).as_py() for name in flat.column_names}
    (folder / "nulls.json").write_text(json.dumps(nulls))


if __name__ == "__main__":
    main()
