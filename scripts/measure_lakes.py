"""Times `dataforge drift` on the same 10 million rows as plain Parquet, as Delta and as Iceberg.

    python scripts/measure_lakes.py BINARY FOLDER

Each table is held against a plain copy of its own data files. It needs deltalake, pyiceberg and pyroaring.
"""

import json
import resource
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyroaring import BitMap

FILES = 10
ROWS_A_FILE = 1_000_000
DELETED_ONE_IN = 100


def rows(seed: int, count: int) -> pa.Table:
    random = np.random.default_rng(seed)
    columns = {f"x{i}": pa.array(random.normal(size=count)) for i in range(4)}
    columns |= {f"n{i}": pa.array(random.poisson(5, count)) for i in range(2)}
    shops = pa.array([f"shop {i}" for i in range(200)]).take(random.integers(200, size=count))
    return pa.table({**columns, "shop": shops, "member": random.random(count) < 0.4})


def add_deletion_vectors(table: Path) -> None:
    """Deletes scattered rows from every file, which `deltalake` cannot do without rewriting them."""
    log = table / "_delta_log"
    actions = [json.loads(line) for commit in sorted(log.glob("*.json")) for line in commit.read_text().splitlines()]
    features = ["deletionVectors"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    commit: list[dict[str, object]] = [{"protocol": protocol}]
    for number, add in enumerate(action["add"] for action in actions if "add" in action):
        deleted = BitMap(range(0, json.loads(add["stats"])["numRecords"], DELETED_ONE_IN))
        bitmap = struct.pack("<IQI", 1681511377, 1, 0) + deleted.serialize()
        file = table / f"{number}.bin"
        file.write_bytes(struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
        place = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
        vector = {**place, "sizeInBytes": len(bitmap), "cardinality": len(deleted)}
        commit += [{"remove": add}, {"add": {**add, "deletionVector": vector}}]
    (log / f"{FILES:020}.json").write_text("\n".join(map(json.dumps, commit)))


def write_tables(folder: Path) -> None:
    folder.mkdir()
    pq.write_table(rows(FILES, 10_000), folder / "reference.parquet")
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db")
    catalog.create_namespace("shop")
    iceberg = catalog.create_table("shop.rows", rows(0, 1).schema, location=(folder / "iceberg").as_uri())
    for seed in range(FILES):
        part = rows(seed, ROWS_A_FILE)
        write_deltalake(folder / "delta", part, mode="append")
        iceberg.append(part)
    for table in ["delta", "iceberg"]:
        (folder / f"{table}-plain").mkdir()
        for file in (folder / table).rglob("*.parquet"):
            (folder / f"{table}-plain" / file.name).hardlink_to(file)
    shutil.copytree(folder / "delta", folder / "delta-deletes")
    add_deletion_vectors(folder / "delta-deletes")


def processor_seconds(binary: str, folder: Path, table: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([binary, "drift", "reference.parquet", table], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    binary, folder = sys.argv[1], Path(sys.argv[2]).absolute()
    if not folder.exists():
        write_tables(folder)
    for table, plain in [("delta", "delta-plain"), ("delta-deletes", "delta-plain"), ("iceberg", "iceberg-plain")]:
        runs = [[processor_seconds(binary, folder, name) for name in (table, plain)] for _ in range(5)]
        own, theirs = np.min(runs, axis=0)
        print(f"{table}: {own:.2f} s of CPU against {theirs:.2f} s, {own / theirs:.2f} times")


if __name__ == "__main__":
    main()
