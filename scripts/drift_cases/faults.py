"""Ways that a pipeline damages one column. Each takes the column and returns the damaged one."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Damage = Callable[[pd.Series, np.random.Generator], pd.Series]
ON_NUMBERS: dict[str, Damage] = {}
ON_LABELS: dict[str, Damage] = {}


def fault(*registries: dict[str, Damage]) -> Callable[[Damage], Damage]:
    def register(damage: Damage) -> Damage:
        for registry in registries:
            registry[damage.__name__] = damage
        return damage

    return register


def _rows(column: pd.Series, rng: np.random.Generator, least: float, most: float) -> pd.Series:
    return pd.Series(rng.random(len(column)) < rng.uniform(least, most), column.index)


def _like(column: pd.Series, values: pd.Series) -> pd.Series:
    """Keeps a column of whole numbers whole, so that fractions do not give the fault away."""
    return values.round() if (column.dropna() % 1 == 0).all() else values


@fault(ON_NUMBERS)
def precision_lost(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    step = float(10.0 ** np.round(np.log10(column.std() * rng.uniform(0.5, 1.5) + 1e-9)))
    return (column / step).round() * step


@fault(ON_NUMBERS)
def log_applied(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return pd.Series(np.log1p(column.abs()))


@fault(ON_NUMBERS)
def scaler_applied(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column.sub(column.mean()).div(column.std() or 1.0)


@fault(ON_NUMBERS)
def nulls_imputed(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.fillna(rng.choice([0.0, column.mean()]))


@fault(ON_NUMBERS)
def zeros_nulled(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column.where(column != 0)


@fault(ON_NUMBERS)
def overflow_wrapped(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    limit = abs(column.quantile(rng.uniform(0.7, 0.9)))
    return _like(column, column.where(column <= limit, column - 2 * limit))


@fault(ON_NUMBERS)
def floored(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return _like(column, column.clip(lower=float(column.quantile(rng.uniform(0.15, 0.4)))))


@fault(ON_NUMBERS)
def off_by_one(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column + 1 if column.nunique() <= 12 else column


@fault(ON_NUMBERS)
def flag_inverted(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return 1 - column if column.dropna().isin([0, 1]).all() else column


@fault(ON_NUMBERS)
def one_source_in_cents(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.where(~_rows(column, rng, 0.1, 0.4), column * 100)


@fault(ON_NUMBERS)
def double_counted(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column * 2


@fault(ON_NUMBERS)
def sensor_noise(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    noise = rng.normal(0, column.std() * rng.uniform(1, 2), len(column))
    return _like(column, column + noise)


@fault(ON_NUMBERS)
def miscalibrated(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return _like(column, column + column.std() * rng.uniform(0.6, 1.2) * rng.choice([-1, 1]))


@fault(ON_NUMBERS, ON_LABELS)
def feed_froze(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    """The last value read is carried forward to the end of the period."""
    return column.where(np.arange(len(column)) < len(column) * rng.uniform(0.3, 0.7)).ffill()


@fault(ON_NUMBERS, ON_LABELS)
def join_missed(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.where(~_rows(column, rng, 0.15, 0.6))


@fault(ON_LABELS)
def nulls_spelled_out(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.fillna(str(rng.choice(["None", "unspecified", "?"])))


@fault(ON_LABELS)
def space_padded(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.where(~_rows(column, rng, 0.1, 0.5), column + " ")


@fault(ON_LABELS)
def truncated(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    return column.str.slice(0, int(rng.integers(2, 7)))


@fault(ON_LABELS)
def codes_for_labels(column: pd.Series, _: np.random.Generator) -> pd.Series:
    return column.map({label: f"c{code}" for code, label in enumerate(column.dropna().unique())})


@fault(ON_LABELS)
def lookup_misaligned(column: pd.Series, _: np.random.Generator) -> pd.Series:
    """Every label becomes the next one in the look-up table."""
    labels = sorted(column.dropna().unique())
    return column.map(dict(zip(labels, labels[1:] + labels[:1], strict=True)))


@fault(ON_LABELS)
def labels_merged(column: pd.Series, _: np.random.Generator) -> pd.Series:
    commonest = column.value_counts().index[:2]
    return column.replace(commonest[-1], commonest[0])


@fault(ON_LABELS)
def rare_labels_lumped(column: pd.Series, _: np.random.Generator) -> pd.Series:
    common = column.map(column.value_counts(normalize=True)) >= 0.1
    return column.where(common | column.isna(), "(rest)")
