"""Measures each kind of source on the same rows. It needs numpy, pyarrow, psql, curl and GNU time.

    cargo build --release
    TRINO_JVM_OPTIONS= .ci/sources python3 scripts/measure_sources.py target/release/dataforge 100000 10000000

Each run is `dataforge drift REFERENCE SOURCE`, with a reference of 10,000 rows in a local file.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

RUNS = 3
ROW_GROUP = 500_000
COLUMNS = (
    "score double precision, amount double precision, refund double precision, income double precision, "
    "clicks bigint, age bigint, device varchar, merchant varchar, customer varchar, member boolean"
)
S3_KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "s3-test-secret"}


def batches(rows: int, seed: int) -> Iterator[pa.Table]:
    draw = np.random.default_rng(seed)

    def labels(prefix: str, levels: int, n: int) -> pa.Array:
        names = pa.array([f"{prefix}{i}" for i in range(levels)])
        return names.take(((levels + 1) ** draw.random(n)).astype(int) - 1)

    for start in range(0, rows, ROW_GROUP):
        n = min(ROW_GROUP, rows - start)
        yield pa.table(
            {
                "score": draw.normal(0, 1, n),
                "amount": draw.lognormal(3, 1.2, n).round(2),
                "refund": np.where(draw.random(n) < 0.85, 0, draw.gamma(2, 20, n).round(2)),
                "income": pa.array(draw.lognormal(10.8, 0.6, n).round(), mask=draw.random(n) < 0.12),
                "clicks": draw.poisson(3, n),
                "age": draw.integers(18, 90, n),
                "device": labels("d", 4, n),
                "merchant": labels("m", 2_000, n),
                "customer": labels("c", 200_000, n),
                "member": draw.random(n) < 0.4,
            }
        )


def load(folder: Path, rows: int) -> dict[str, str]:
    """Puts the rows everywhere, and returns each source."""
    table, postgres, s3 = f"rows_{rows}", os.environ["DATAFORGE_TEST_POSTGRES"], os.environ["DATAFORGE_TEST_S3"]
    (folder / table).mkdir()
    parquet, csv, database = folder / table / "a.parquet", folder / f"{table}.csv", folder / f"{table}.db"
    schema = next(batches(1, 0)).schema
    connection = sqlite3.connect(database)
    connection.execute(f"CREATE TABLE t ({COLUMNS})")
    with connection, pq.ParquetWriter(parquet, schema) as files, pyarrow.csv.CSVWriter(csv, schema) as text:
        for batch in batches(rows, 1):
            files.write_table(batch)
            text.write_table(batch)
            connection.executemany(
                f"INSERT INTO t VALUES (?{', ?' * 9})", zip(*batch.to_pydict().values(), strict=True)
            )
    connection.close()
    statements = [
        f"CREATE UNLOGGED TABLE {table} ({COLUMNS})",
        f"\\copy {table} FROM '{csv}' CSV HEADER",
        "VACUUM ANALYZE",
    ]
    subprocess.run(["psql", "-q", postgres, *(f"--command={sql}" for sql in statements)], check=True)
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(S3_KEYS.values())]
    upload = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-T", str(parquet), f"{s3}/lake/{table}/a.parquet"]
    subprocess.run(["curl", "-fsS", "--noproxy", "*", *signed, *upload], check=True)
    trino("CREATE SCHEMA IF NOT EXISTS hive.measured")
    place = f"format = 'PARQUET', external_location = 'file://{parquet.parent}'"
    trino(f"CREATE TABLE hive.measured.{table} ({COLUMNS}) WITH ({place})")
    return {
        "Parquet": str(parquet),
        "S3": f"s3://lake/{table}/",
        "SQLite": f"sqlite://{database}?table=t",
        "PostgreSQL": f"{postgres}?table={table}",
        "Trino": f"{os.environ['DATAFORGE_TEST_TRINO'].replace('http', 'trino')}?table=hive.measured.{table}",
        "Command": str(csv),
    }


def trino(sql: str) -> None:
    url, body = os.environ["DATAFORGE_TEST_TRINO"] + "/v1/statement", sql.encode() or None
    while url:
        with urlopen(Request(url, body, {"X-Trino-User": "test"})) as reply:
            page = json.load(reply)
        if "error" in page:
            raise RuntimeError(page["error"]["message"])
        url, body = page.get("nextUri", ""), None


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds, dataforge's own processor seconds, and its peak memory in MB."""
    environment = {**os.environ, **S3_KEYS, "AWS_ENDPOINT_URL": os.environ["DATAFORGE_TEST_S3"]}
    timed = ["time", "--quiet", "--format=%e %U %S %M", *command]
    run = subprocess.run(timed, env=environment, capture_output=True, text=True, check=False)
    if run.returncode not in (0, 1):
        raise RuntimeError(run.stderr)
    seconds, user, system, kilobytes = map(float, run.stderr.split()[-4:])
    return seconds, user + system, kilobytes / 1024


def documents(folder: Path, count: int) -> str:
    folder.mkdir()
    for i in range(count):
        news = f"Cobalt supply is not stable. Lithium prices rose {i % 50}%. The strike has ended.\n"
        (folder / f"2026-03-04-{i}.txt").write_text(news * 12)
    return f"critmin://{folder}"


def report(kind: str, rows: int, command: list[str]) -> None:
    seconds, processor, megabytes = min(measure(command) for _ in range(RUNS))
    print(f"{kind:10} {rows:>10,} rows {seconds:7.2f} s {processor:6.2f} s CPU {megabytes:4.0f} MB", flush=True)


def main(binary: str, sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as name:
        reference = Path(name, "reference.parquet")
        pq.write_table(next(batches(10_000, 2)), reference)
        for rows in sizes:
            for kind, source in load(Path(name), rows).items():
                command = [binary, "drift", str(reference), source]
                if kind == "Command":
                    # `drift` takes no command, but reads a pipe as a command's output is read.
                    command = ["sh", "-c", 'cat "$2" | "$0" drift "$1" /dev/stdin', binary, str(reference), source]
                report(kind, rows, command)
        sides = documents(Path(name, "few"), 100), documents(Path(name, "many"), min(sizes))
        report("CritMin", min(sizes), [binary, "drift", *sides])


if __name__ == "__main__":
    main(sys.argv[1], [int(size) for size in sys.argv[2:]])
