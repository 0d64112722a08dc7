"""Ways to cut a table into a reference and current data that share no row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from tables import TIME

Pair = tuple[pd.DataFrame, pd.DataFrame]
FEWEST_CURRENT_ROWS = 80


def dealt(frame: pd.DataFrame, sizes: Sequence[tuple[int, int]], rng: np.random.Generator) -> Pair:
    """Two random samples, of one of the pairs of `sizes` that the table can fill."""
    possible = [size for size in sizes if sum(size) <= len(frame)]
    before, after = possible[rng.integers(len(possible))]
    rows = frame.sample(before + after, random_state=rng)
    return rows[:before], rows[before:]


def later(frame: pd.DataFrame, spans: Sequence[tuple[int, int]], rng: np.random.Generator) -> Pair:
    """Some days, and the days that follow them."""
    day = (frame[TIME].dt.normalize() - frame[TIME].min().normalize()).dt.days
    while True:
        before, after = spans[int(rng.integers(len(spans)))]
        start = int(rng.integers(before, day.max() - after))
        current = frame[(day >= start) & (day < start + after)]
        if len(current) >= FEWEST_CURRENT_ROWS:
            return frame[(day >= start - before) & (day < start)], current


def sliding(frame: pd.DataFrame, unit: str, history: int, stride: int, rng: np.random.Generator) -> Iterator[Pair]:
    """Every `stride`th window against the `history` windows before it.

    Four windows in every 17 are left out of the history, as failing ones would be.
    """
    window = ((frame[TIME] - frame[TIME].min().normalize()) // pd.Timedelta(1, unit)).to_numpy()
    is_kept = (window + rng.integers(17)) % 17 >= 4
    for number in range(history + int(rng.integers(stride)), window.max(), stride):
        first, start, end = window.searchsorted([number - history, number, number + 1])
        if end - start >= FEWEST_CURRENT_ROWS:
            yield frame[first:start][is_kept[first:start]], frame[start:end]
