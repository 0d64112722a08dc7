"""Builds cases for `dataforge performance`: Parquet pairs, and JSON files that hold their true metrics.

`cases.json` lists the binary and regression cases, and `multiclass.json` the others. Faults are planted by this
code before the model scores the rows. The labels of the current rows are withheld.
"""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from questions import LABEL, QUESTIONS, TIME, Question
from scorer import Scorer, loss

sys.path.append(str(Path(__file__).parent.parent / "drift_cases"))
from faults import ON_LABELS, ON_NUMBERS, Damage  # noqa: E402

ON_EITHER: dict[str, Damage] = {
    "wrong_rows": lambda column, rng: pd.Series(rng.permutation(column.to_numpy()), column.index, column.dtype),
    "some_wrong_rows": lambda column, rng: column.where(rng.random(len(column)) < 0.5, np.roll(column, 1)),
    "default_served": lambda column, rng: column.where(rng.random(len(column)) < 0.4, column.dropna().iloc[0]),
}
MORE_ON_NUMBERS: dict[str, Damage] = {
    "inches": lambda column, _: column / 2.54,
    "reversed": lambda column, _: column.max() + column.min() - column,
    "stretched": lambda column, _: column.mean() + (column - column.mean()) * 1.7,
    "error_code": lambda column, rng: column.where(rng.random(len(column)) < 0.85, -999.0),
}
LEAST_CHANGED = 0.08
Traffic = tuple[pd.DataFrame, str]


def with_column(rows: pd.DataFrame, name: str, values: object) -> pd.DataFrame:
    """Like `assign`, which cannot set a column that is named `self`."""
    changed = rows.copy()
    changed[name] = values
    return changed


class Deployment:
    """A model trained on the first rows. The reference and the pool are dealt from those that follow."""

    def __init__(self, question: Question, model: str, rng: np.random.Generator) -> None:
        self.question, self.rng = question, rng
        rows = question.load().sample(frac=1, random_state=rng).reset_index(drop=True)
        is_later = np.zeros(len(rows), bool)
        if question.time:
            times = rows[TIME]
            is_later = ((times > times.quantile(0.78)) | (times == times.max())).to_numpy()
        self.later, rows = rows[is_later], rows[~is_later]
        training_rows = min(len(rows) // 4, 8_000)
        self.scorer = Scorer(question, model, rows[:training_rows])
        self.reference = rows[training_rows:][: question.reference_rows]
        self.pool = rows[training_rows + question.reference_rows :]
        trial = self.pool[:2_000]
        sound = self.scorer.metrics(trial)
        losses = {
            name: loss(sound, self.scorer.metrics(with_column(trial, name, np.roll(trial[name], 1))))
            for name in self.scorer.features
        }
        self.by_importance = sorted(losses, key=lambda name: -losses[name])

    def steady(self) -> Traffic:
        return self.pool.sample(self.question.current_rows, random_state=self.rng), "random rows"

    def natural(self) -> Traffic:
        length = pd.Timedelta(days=self.question.period_days)
        while True:
            start = self.later[TIME].iloc[self.rng.integers(len(self.later))]
            rows = self.later[self.later[TIME].between(start, start + length, inclusive="left")]
            if len(rows) >= 300:
                return rows[: self.question.current_rows], f"from {start:%Y-%m-%d}"

    def shifted(self) -> Traffic:
        """Sound rows, chosen by one or two of their features."""
        while True:
            names = self.rng.choice(self.by_importance[:8], self.rng.integers(1, 3), replace=False).tolist()
            keys = self.rng.gumbel(size=len(self.pool))
            for name in names:
                codes, levels = pd.factorize(self.pool[name], sort=True, use_na_sentinel=False)
                if self.pool[name].dtype.kind != "f":
                    codes = self.rng.permutation(len(levels))[codes]
                keys += pd.Series(codes).rank(pct=True).to_numpy() * self.rng.uniform(2, 8) * self.rng.choice([-1, 1])
            rows = self.pool.iloc[np.argsort(-keys)[: min(self.question.current_rows, len(self.pool) // 3)]]
            counts = rows[LABEL].value_counts().reindex(self.pool[LABEL].unique(), fill_value=0)
            if self.question.task == "regression" or counts.min() >= 25:
                return rows.sample(frac=1, random_state=self.rng), f"chosen by {' and '.join(names)}"

    def damage(self, rows: pd.DataFrame, names: list[str], in_part: bool) -> tuple[pd.DataFrame, str, str]:
        """The rows with one of `names` damaged, that name, and a note."""
        while True:
            name = names[min(self.rng.geometric(0.5), len(names)) - 1]
            intact = rows[name]
            if intact.isna().all():
                continue
            kinds = ON_EITHER | (ON_NUMBERS | MORE_ON_NUMBERS if intact.dtype.kind == "f" else ON_LABELS)
            kind = str(self.rng.choice(sorted(kinds)))
            damaged, where = kinds[kind](intact, self.rng).astype(intact.dtype), ""
            if in_part:
                other = str(self.rng.choice([feature for feature in self.by_importance if feature != name]))
                is_hit = rows[other] == rows[other].iloc[self.rng.integers(len(rows))]
                if not 0.1 <= is_hit.mean() <= 0.7:
                    continue
                damaged, where = damaged.where(is_hit, intact), f" for one {other}"
            is_same = (damaged == intact) | (damaged.isna() & intact.isna())
            if 1 - is_same.mean() >= LEAST_CHANGED:
                return with_column(rows, name, damaged), name, f"{kind} in {name}{where}"

    def cases(self) -> Iterator[tuple[str, pd.DataFrame, str, list[str]]]:
        """Each case's family, rows, note and broken columns."""
        later = self.natural if self.question.time else self.shifted
        sound = [("steady", self.steady)] * 2 + [("covariate_shift", self.shifted)] * 3
        for family, traffic in sound + [("natural", self.natural)] * (3 if self.question.time else 0):
            yield family, *traffic(), []
        main, minor = self.by_importance[:4], self.by_importance[len(self.by_importance) // 2 :]
        plans = [(self.steady, 1, False)] * 4 + [(self.steady, 1, True)] * 2
        plans += [(self.shifted, 1, False), (later, 1, False), (self.steady, 2, False), (self.steady, 3, False)]
        for traffic, faults, in_part in plans:
            rows, note = traffic()
            rows = rows.sort_values(TIME, kind="stable") if self.question.time else rows
            causes: list[str] = []
            for _ in range(faults):
                rows, name, fault = self.damage(rows, [name for name in main if name not in causes], in_part)
                causes.append(name)
                note += f", {fault}"
            yield "fault", rows, note, causes
        for _ in range(2):
            rows, name, fault = self.damage(self.steady()[0], minor, in_part=False)
            yield "minor_fault", rows, fault, [name]

    def save(self, rows: pd.DataFrame, path: Path) -> None:
        rows.assign(**self.scorer.scores(rows)).to_parquet(path, index=False)


def write_cases(question: Question, model: str, folder: Path, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    deployment, name = Deployment(question, model, rng), f"{question.table.split('/')[1]}-{model}"
    deployment.save(deployment.reference, folder / f"{name}.parquet")
    before = deployment.scorer.metrics(deployment.reference)
    for number, (family, rows, note, causes) in enumerate(deployment.cases()):
        deployment.save(rows.drop(columns=LABEL), folder / f"{name}-{number:02}.parquet")
        yield {
            "family": family,
            "note": f"{name}: {note}",
            "reference": f"{name}.parquet",
            "current": f"{name}-{number:02}.parquet",
            "time_column": TIME if question.time else None,
            "before": before,
            "truth": deployment.scorer.metrics(rows),
            "causes": causes,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--tables",
        choices=("all", "tuning", "held-out"),
        default="all",
        help="change the estimator against `tuning` only, so that `held-out` stays a fair test",
    )
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # The nets are stopped before they converge.
    lists: dict[str, list[dict[str, object]]] = {"cases.json": [], "multiclass.json": []}
    for index, question in enumerate(QUESTIONS):
        if args.tables in ("all", "held-out" if question.held_out else "tuning"):
            rng = np.random.default_rng([args.seed, index])
            cases = lists["multiclass.json" if question.task == "multiclass" else "cases.json"]
            for model in question.models:
                cases.extend(write_cases(question, model, args.folder, rng))
    for file, cases in lists.items():
        (args.folder / file).write_text(json.dumps(cases, indent=1))
        print(f"{len(cases)} cases in {args.folder / file}")


if __name__ == "__main__":
    main()
