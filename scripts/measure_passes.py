"""Times a first, an idle and a daily pass over a PostgreSQL table with a year of rows and an index on time.

cargo build --release
.ci/sources python3 scripts/measure_passes.py target/release/dataforge 10000000
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DAYS = 365
START = "2025-01-01"
DATASET = "urn:li:dataset:(urn:li:dataPlatform:postgres,passes,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,watched,PROD)"


def sql(statement: str) -> None:
    subprocess.run(["psql", "-qX", os.environ["DATAFORGE_TEST_POSTGRES"], "-c", statement], check=True)


def select(first: int, rows: int, rows_a_day: int) -> str:
    return f"""SELECT timestamp '{START}' + n * interval '1 day' / {rows_a_day} AS at, random() + random() AS score,
        round(exp(4 * random())::numeric, 2)::float8 AS amount, CASE WHEN random() > 0.1 THEN random() END AS income,
        (random() * 70)::int + 18 AS age, 'd' || (random() * 4)::int AS device,
        'm' || exp(7 * random())::int AS merchant, random() < 0.4 AS member
        FROM generate_series({first}, {first + rows - 1}) AS n"""


def scan(binary: Path, folder: str, now: str) -> float:
    started = time.monotonic()
    command = [str(binary), "scan", "--catalog", "catalog.json", "--now", now, "--format", "json"]
    report = json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
    seconds = time.monotonic() - started
    unread = [gap for gap in report["unknown"] if gap["check"] == "distribution"]
    if any(gap["reason"] != "baseline recorded" for gap in unread):
        sys.exit(f"the distribution was not judged: {unread}")
    return seconds


def main() -> None:
    binary, rows_a_day = Path(sys.argv[1]).resolve(), int(sys.argv[2]) // DAYS
    sql(f"DROP TABLE IF EXISTS passes; CREATE TABLE passes AS {select(0, rows_a_day * DAYS, rows_a_day)}")
    sql("CREATE INDEX ON passes (at)")
    sql("VACUUM ANALYZE passes")
    url = os.environ["DATAFORGE_TEST_POSTGRES"]
    source = f"{url}{'&' if '?' in url else '?'}table=passes"
    catalog: list[dict[str, object]] = [
        {"entityType": urn.split(":")[2], "entityUrn": urn, "changeType": "UPSERT", "aspectName": aspect}
        | {"aspect": {"json": {}}}
        for urn, aspect in ((DATASET, "datasetProperties"), (MODEL, "mlModelProperties"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "catalog.json").write_text(json.dumps(catalog))
        Path(folder, "dataforge.toml").write_text(
            f'[[dataset]]\nsource = "{source}"\ntime_column = "at"\n[[model]]\ninputs = ["{DATASET}"]\n'
        )
        print(f"first pass: {scan(binary, folder, '2026-01-01T07:00:00Z'):.2f} s")
        print(f"idle pass: {scan(binary, folder, '2026-01-01T07:05:00Z'):.2f} s")
        sql(f"INSERT INTO passes {select(rows_a_day * DAYS, rows_a_day, rows_a_day)}")
        print(f"daily pass: {scan(binary, folder, '2026-01-02T07:00:00Z'):.2f} s")
    sql("DROP TABLE passes")


if __name__ == "__main__":
    main()
