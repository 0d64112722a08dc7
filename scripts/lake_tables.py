"""Writes a folder of Parquet files as a Delta or Iceberg table, by a roundabout way.

The table's live rows are those of the folder. On the way there it is overwritten, gets rows that are
deleted again, and has a column renamed (Iceberg) or dropped (Delta, whose writer cannot rename).

    python scripts/lake_tables.py delta|iceberg FOLDER TABLE
"""

import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

DOOMED = "doomed"


def with_doomed(rows: pa.Table) -> pa.Table:
    """The rows, and then a few again under a shop that is to be deleted."""
    extra = rows.slice(0, 500)
    extra = extra.set_column(extra.schema.get_field_index("shop"), "shop", pa.array([DOOMED] * len(extra)))
    return pa.concat_tables([rows, extra])


def write_delta(parts: list[pa.Table], path: Path) -> None:
    from deltalake import DeltaTable, write_deltalake

    def write(rows: pa.Table, *, overwrite: bool = False) -> None:
        rows = rows.append_column("dropped", pa.array(range(len(rows))))
        write_deltalake(path, rows, mode="overwrite" if overwrite else "append", partition_by=["device"])

    settings = {"delta.columnMapping.mode": "name"}
    first = parts[0].append_column("dropped", pa.array(range(len(parts[0]))))
    write_deltalake(path, first, partition_by=["device"], configuration=settings)
    write(with_doomed(parts[0]), overwrite=True)
    DeltaTable(path).create_checkpoint()
    for part in parts[1:]:
        write(with_doomed(part))
    DeltaTable(path).delete(f"shop = '{DOOMED}'")
    DeltaTable(path).alter.drop_columns(["dropped"])


def write_iceberg(parts: list[pa.Table], path: Path) -> None:
    from pyiceberg.catalog.sql import SqlCatalog
    from pyiceberg.transforms import DayTransform

    with tempfile.TemporaryDirectory() as folder:
        catalog = SqlCatalog("test", uri=f"sqlite:///{folder}/catalog.db")
        catalog.create_namespace("shop")
        first = parts[0].rename_columns({"score": "old_score"})
        table = catalog.create_table("shop.rows", first.schema, location=path.absolute().as_uri())
        table.append(first)
        table.overwrite(with_doomed(first))
        table.update_schema().rename_column("old_score", "score").commit()
        table.update_spec().add_field("event_at", DayTransform(), "day").add_identity("member").commit()
        for part in parts[1:]:
            table.append(with_doomed(part))
        table.delete(f"shop = '{DOOMED}'")


def main() -> None:
    kind, folder, table = sys.argv[1:]
    parts = [pq.read_table(file) for file in sorted(Path(folder).glob("*.parquet"))]
    {"delta": write_delta, "iceberg": write_iceberg}[kind](parts, Path(table))


if __name__ == "__main__":
    main()
