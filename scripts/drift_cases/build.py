"""Builds labelled drift cases from public data: Parquet pairs and a `cases.json` that lists them.

Every label is planted by this code. A column counts as clean when nothing was planted in it,
although real data also changes by itself.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from faults import ON_LABELS, ON_NUMBERS
from tables import TABLES, TIME, Table

CLEAN_SCANS, FAULTY_SCANS, FAULTS_PER_SCAN = 8, 12, 3
SAMPLE_SIZES = ((170, 170), (600, 150), (2_000, 400), (3_000, 1_000))
FEWEST_CURRENT_ROWS = 80
# A fault that leaves the distribution as it was is no drift, so it is drawn again.
LEAST_DISPLACEMENT = 0.05


def cut(table: Table, frame: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draws a reference and a current sample that share no row."""
    if table.timeline is None:
        sizes = [size for size in SAMPLE_SIZES if sum(size) <= len(frame)]
        before, after = sizes[rng.integers(len(sizes))]
        dealt = frame.sample(before + after, random_state=rng)
        return dealt[:before], dealt[before:]
    day = (frame[TIME].dt.normalize() - frame[TIME].min().normalize()).dt.days
    while True:
        before, after = table.timeline.spans[rng.integers(len(table.timeline.spans))]
        start = int(rng.integers(before, day.max() - after))
        current = frame[(day >= start) & (day < start + after)]
        if len(current) >= FEWEST_CURRENT_ROWS:
            return frame[(day >= start - before) & (day < start)], current


def displacement(intact: pd.Series, damaged: pd.Series) -> float:
    """The largest gap between the two distributions' shares, counting null as a value."""
    both = pd.concat([intact, damaged], ignore_index=True)
    codes, _ = pd.factorize(both, sort=True, use_na_sentinel=False)
    gaps = np.bincount(codes, np.repeat([1.0, -1.0], len(intact))) / len(intact)
    if pd.api.types.is_numeric_dtype(intact):
        return float(np.abs(gaps.cumsum()).max())
    return float(gaps[gaps > 0].sum())


def plant(current: pd.DataFrame, columns: list[str], rng: np.random.Generator) -> dict[str, str]:
    """Damages some columns of `current` in place and returns the kind of fault in each."""
    planted: dict[str, str] = {}
    kinds = sorted(ON_NUMBERS | ON_LABELS)
    while len(planted) < FAULTS_PER_SCAN:
        kind = kinds[rng.integers(len(kinds))]
        for name in rng.permutation([name for name in columns if name not in planted]).tolist():
            intact = current[name]
            numeric = pd.api.types.is_numeric_dtype(intact)
            damage = (ON_NUMBERS if numeric else ON_LABELS).get(kind)
            if damage is None or intact.isna().all():
                continue
            damaged = damage(intact.astype(float) if numeric else intact, rng)
            if displacement(intact, damaged) >= LEAST_DISPLACEMENT:
                current[name] = damaged if numeric else damaged.astype("str")
                planted[name] = kind
                break
    return planted


def write_cases(table: Table, folder: Path, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    frame, columns, family = table.load(), table.columns.split(), table.name.split("/")[1]
    for scan in range(CLEAN_SCANS + FAULTY_SCANS):
        reference, current = (side.reset_index(drop=True) for side in cut(table, frame, rng))
        faults = plant(current, columns, rng) if scan >= CLEAN_SCANS else {}
        files = {side: f"{family}-{scan:02}-{side}.parquet" for side in ("reference", "current")}
        reference.to_parquet(folder / files["reference"], index=False)
        current.to_parquet(folder / files["current"], index=False)
        yield files | {
            "family": family,
            "note": f"{len(reference)} rows, then {len(current)}",
            "time_column": TIME if table.timeline else None,
            "columns": columns,
            "faults": faults,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the cases")
    parser.add_argument("--seed", type=int, default=1)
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
        for case in write_cases(table, args.folder, np.random.default_rng([args.seed, index]))
    ]
    (args.folder / "cases.json").write_text(json.dumps(cases, indent=1))
    print(f"{len(cases)} cases in {args.folder}")


if __name__ == "__main__":
    main()
