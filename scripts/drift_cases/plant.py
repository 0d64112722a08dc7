"""Plants faults in whole columns."""

import numpy as np
import pandas as pd
from faults import ON_LABELS, ON_NUMBERS

FAULTS_PER_SCAN = 3
# A fault that leaves the distribution as it was is no drift, so it is drawn again.
LEAST_DISPLACEMENT = 0.05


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
    while len(planted) < min(FAULTS_PER_SCAN, len(columns) // 2):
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
