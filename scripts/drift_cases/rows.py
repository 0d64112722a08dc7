"""Plants faults that a column's own distribution hides: in one segment, or between columns."""

import numpy as np
import pandas as pd
from faults import ON_LABELS, ON_NUMBERS
from plant import displacement

SEGMENT_SHARES = (0.01, 0.12)
FEWEST_SEGMENT_ROWS = 40
# How much of the segment's own distribution a fault must move.
LEAST_DISPLACEMENT = 0.35
# The share of a column's entropy that its best partner must explain for a misplaced value to show.
LEAST_RELATION = 0.15


def in_segment(
    current: pd.DataFrame, columns: list[str], keys: list[str], rng: np.random.Generator
) -> dict[str, str] | None:
    """Damages one column, in place, in the rows where a key has one label."""
    for _ in range(500):
        name, key = str(rng.choice(columns)), str(rng.choice(keys))
        counts = current[key].value_counts()
        labels = counts.index[(counts / len(current)).between(*SEGMENT_SHARES) & (counts >= FEWEST_SEGMENT_ROWS)]
        if name == key or labels.empty:
            continue
        label = labels[rng.integers(len(labels))]
        inside = current[key] == label
        numeric = pd.api.types.is_numeric_dtype(current[name])
        whole = current[name].astype(float) if numeric else current[name]
        if whole[inside].isna().all():
            continue
        faults = ON_NUMBERS if numeric else ON_LABELS
        kind = str(rng.choice(sorted(faults)))
        damaged = faults[kind](whole[inside], rng)
        if displacement(whole[inside], damaged) >= LEAST_DISPLACEMENT:
            current[name] = whole.mask(inside, damaged)
            return {"kind": kind, "column": name, "by": key, "value": str(label)}
    return None


def _codes(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 12:
        return pd.qcut(column, 10, labels=False, duplicates="drop").fillna(-1).astype(int)
    commonest = {label: code for code, label in enumerate(column.value_counts(dropna=False).index[:30])}
    return column.map(commonest).fillna(-1).astype(int)


def _entropy(codes: pd.Series) -> float:
    shares = codes.value_counts(normalize=True)
    return float(-(shares * np.log(shares)).sum())


def _related(reference: pd.DataFrame, columns: list[str]) -> list[str]:
    codes = {name: _codes(reference[name]) for name in columns}

    def explained(own: pd.Series, other: pd.Series) -> float:
        return (_entropy(own) + _entropy(other) - _entropy(own * 64 + other)) / max(_entropy(own), 0.5)

    return [
        name
        for name in columns
        if any(explained(codes[name], codes[other]) >= LEAST_RELATION for other in columns if other != name)
    ]


def on_wrong_rows(
    reference: pd.DataFrame, current: pd.DataFrame, columns: list[str], rng: np.random.Generator
) -> dict[str, str] | None:
    """Moves one column's values to other rows, in place, as a wrong join or a lone sort does."""
    related = _related(reference, columns)
    if not related:
        return None
    name, kind = str(rng.choice(related)), str(rng.choice(["shuffled", "half_shuffled", "sorted_alone"]))
    order = np.arange(len(current))
    if kind == "sorted_alone":
        order = np.roll(current[name].sort_values().index.to_numpy(), len(current) // 3)
    else:
        moved = rng.permutation(order)[: len(order) // (2 if kind == "half_shuffled" else 1)]
        order[np.sort(moved)] = moved
    current[name] = current[name].take(order).reset_index(drop=True)
    return {"kind": kind, "column": name}
