"""Serves each folder of Parquet files in FOLDER as a table of a warehouse on this machine.

    python scripts/local_warehouse.py duckdb|snowflake|spark FOLDER

It adds the tables `types` and `times`, prints the port (0 for DuckDB, whose file is FOLDER/shop.duckdb),
and ends when its input does. Snowflake is played by fakesnow.
"""

import datetime as dt
import decimal
import socket
import sys
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def add_tables(folder: Path) -> None:
    times = [dt.datetime(2026, 3, 1, 23, 30, tzinfo=dt.UTC), dt.datetime(2026, 3, 2, tzinfo=dt.UTC)]
    spellings: dict[str, list[object]] = {
        "stamp": [time.replace(tzinfo=None) for time in times],
        "day": [time.date() for time in times],
        "zoned": ["2026-03-02T01:30:00+02:00", "2026-03-02T00:00:00Z"],
        "plain": [f"{time:%F %T}" for time in times],
        "ds": [f"{time:%F}" for time in times],
        "digits": [f"{time:%Y%m%d}" for time in times],
        "number": [int(f"{time:%Y%m%d}") for time in times],
        "seconds": [int(time.timestamp()) for time in times],
        "millis": [int(time.timestamp()) * 1000 for time in times],
    }
    types = {
        'a "b" `c` \'{1}': [decimal.Decimal("1.50")],
        "tz": times[:1],
        "list": [[1]],
        "bytes": [b"\0"],
        "s": [{"n": 1, "place": {"city": "x"}}],
    }
    for name, table in {
        "times": pa.table({name: pa.array([*values, None]) for name, values in spellings.items()}),
        "types": pa.table(types),
    }.items():
        (folder / name).mkdir()
        pq.write_table(table, folder / name / "0.parquet")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def duckdb_file(folder: Path, tables: list[Path]) -> int:
    import duckdb

    with duckdb.connect() as database:
        database.execute(f"ATTACH '{folder}/shop.duckdb' (STORAGE_VERSION 'v1.0.0')")
        for table in tables:
            database.execute(f"CREATE TABLE shop.\"{table.name}\" AS FROM '{table}/*.parquet'")
        database.execute("CREATE VIEW shop.slow AS SELECT max(hash(i)) AS x FROM range(1000000000000) AS t (i)")
        database.execute("CREATE VIEW shop.broken AS SELECT CAST(device AS integer) AS x FROM current")
    return 0


def fakesnow(_: Path, tables: list[Path]) -> int:
    import uvicorn
    from fakesnow import transforms
    from fakesnow.server import app, shared_fs

    # It scales random() once for each SELECT around it, and overflows. Its transpiler gets that right alone.
    transforms.random = lambda expression: expression
    # It has no query tags or timeouts, and its time zone is always UTC.
    connect = shared_fs.connect
    shared_fs.connect = lambda *names, **options: connect(
        "SHOP", "PUBLIC", **{**options, "nop_regexes": ["ALTER SESSION SET"]}
    )
    shared_fs.connect("SHOP", "PUBLIC")
    for table in tables:
        name = table.name.upper()
        columns = "* REPLACE (to_json(list) AS list, to_json(s) AS s)" if name == "TYPES" else "*"
        shared_fs.duck_conn.execute(f"CREATE TABLE SHOP.PUBLIC.\"{name}\" AS SELECT {columns} FROM '{table}/*.parquet'")
    listener = socket.create_server(("127.0.0.1", 0))
    web = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    threading.Thread(target=web.run, args=([listener],), daemon=True).start()
    return int(listener.getsockname()[1])


def spark(folder: Path, tables: list[Path]) -> int:
    from pyspark.sql import SparkSession

    port = free_port()
    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for table in tables:
        session.sql(f"CREATE TABLE `{table.name}` USING parquet LOCATION '{table}'")
    return port


def main() -> None:
    kind, folder = sys.argv[1], Path(sys.argv[2])
    add_tables(folder)
    tables = [path for path in folder.iterdir() if path.is_dir()]
    print({"duckdb": duckdb_file, "snowflake": fakesnow, "spark": spark}[kind](folder, tables), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
