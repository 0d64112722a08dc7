"""Builds labelled drift cases from public data: Parquet pairs and a `cases.json` that lists them.

Every label is planted by this code. A column counts as clean when nothing was planted in it,
although real data also changes by itself.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import cuts
import numpy as np
import pandas as pd
from plant import plant
from rows import in_segment, on_wrong_rows
from tables import TABLES, TIME, Table

Case = dict[str, object]
CLEAN_SCANS, FAULTY_SCANS = 12, 18
SMALL_SAMPLES = ((170, 170), (600, 150), (2_000, 400), (3_000, 1_000))
LARGE_SAMPLES = ((5_000, 1_500), (20_000, 2_000), (20_000, 6_000))
# Segments need more rows than whole columns do.
ROWS_FOR_SEGMENTS = 1_200


class Writer:
    """Writes one table's files, and describes each pair."""

    def __init__(self, table: Table, folder: Path) -> None:
        self.table = table
        self.folder = folder
        self.files = 0

    def save(self, frame: pd.DataFrame) -> str:
        self.files += 1
        name = f"{self.table.family}-{self.files:04}.parquet"
        frame.to_parquet(self.folder / name, index=False)
        return name

    def pair(self, reference: str, current: pd.DataFrame) -> Case:
        since = f" from {current[TIME].min():%Y-%m-%d %H:%M}" if self.table.timeline else ""
        return {
            "note": f"{self.table.family}, {len(current)} rows{since}",
            "reference": reference,
            "current": self.save(current),
            "time_column": TIME if self.table.timeline else None,
        }

    def whole_columns(self, reference: str, current: pd.DataFrame, rng: np.random.Generator | None) -> Case:
        """A clean case or, given `rng`, one with faults."""
        current = current.reset_index(drop=True)
        faults = plant(current, self.table.targets, rng) if rng else {}
        labels: Case = {"family": self.table.family, "columns": self.table.columns.split(), "faults": faults}
        return self.pair(reference, current) | labels


def pairs(table: Table, writer: Writer, rng: np.random.Generator) -> Iterator[Case]:
    """Small samples, or a few weeks against a later day or week."""
    if table.timeline and not table.timeline.spans:
        return
    frame = table.load()
    for scan in range(CLEAN_SCANS + FAULTY_SCANS):
        if table.timeline:
            reference, current = cuts.later(frame, table.timeline.spans, rng)
        else:
            reference, current = cuts.dealt(frame, SMALL_SAMPLES, rng)
        yield writer.whole_columns(writer.save(reference), current, rng if scan >= CLEAN_SCANS else None)


def _each_window(windows: Iterator[cuts.Pair], writer: Writer, rng: np.random.Generator) -> Iterator[Case]:
    for number, (reference, current) in enumerate(windows):
        saved = writer.save(reference)
        yield writer.whole_columns(saved, current, None)
        if number % 4 == 0:
            yield writer.whole_columns(saved, current, rng)


def days(table: Table, writer: Writer, rng: np.random.Generator) -> Iterator[Case]:
    """Each day against the 56 before it."""
    if table.timeline and table.timeline.daily:
        yield from _each_window(cuts.sliding(table.load(), "D", 56, 1, rng), writer, rng)


def hours(table: Table, writer: Writer, rng: np.random.Generator) -> Iterator[Case]:
    """Hours from all over the year, each against the week of hours before it."""
    if table.timeline and table.timeline.hourly:
        yield from _each_window(cuts.sliding(table.load(), "h", 7 * 24, 23, rng), writer, rng)


def rows(table: Table, writer: Writer, rng: np.random.Generator) -> Iterator[Case]:
    """Faults in one segment, and values on the wrong rows."""
    if not table.keys:
        return
    frame = table.load()
    for family in ["clean"] * 16 + ["segment"] * 16 + ["joint"] * 8:
        if table.timeline:
            length = int(np.ceil(ROWS_FOR_SEGMENTS * (frame[TIME].max() - frame[TIME].min()).days / len(frame)))
            reference, current = cuts.later(frame, [(max(8 * length, 28), length)], rng)
        else:
            reference, current = cuts.dealt(frame, LARGE_SAMPLES, rng)
        current = current.reset_index(drop=True)
        fault: dict[str, str] | None = {}
        if family == "segment":
            fault = in_segment(current, table.targets, table.keys.split(), rng)
        elif family == "joint":
            fault = on_wrong_rows(reference, current, table.targets, rng)
        if fault is not None:
            yield writer.pair(writer.save(reference), current) | {"family": family} | fault


SETS: dict[str, Callable[[Table, Writer, np.random.Generator], Iterator[Case]]] = {
    "pairs": pairs,
    "days": days,
    "hours": hours,
    "rows": rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--set",
        choices=SETS,
        default="pairs",
        help=" ".join(f"{name}: {cases.__doc__}" for name, cases in SETS.items()),
    )
    parser.add_argument(
        "--tables",
        choices=("all", "tuning", "held-out"),
        default="all",
        help="change the rule against `tuning` only, so that `held-out` stays a fair test",
    )
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    cases = [
        case
        for index, table in enumerate(TABLES)
        if args.tables in ("all", "held-out" if table.held_out else "tuning")
        for case in SETS[args.set](table, Writer(table, args.folder), np.random.default_rng([args.seed, index]))
    ]
    (args.folder / "cases.json").write_text(json.dumps(cases, indent=1))
    print(f"{len(cases)} cases in {args.folder}")


if __name__ == "__main__":
    main()
