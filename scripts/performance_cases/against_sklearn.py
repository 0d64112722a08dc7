"""Holds the measured metrics of `dataforge performance` against scikit-learn's, on generated logs."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

TOLERANCE = 1e-6


def generate(task: str, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    if task == "regression":
        score = rng.lognormal(size=rows)
        return pd.DataFrame({"score": score, "y": score + rng.standard_t(3, rows)})
    classes = 4 if task == "multiclass" else 2
    logits = rng.normal(size=(rows, classes)) * (12 if task == "saturated" else 1.5)
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    labels = (0.7 * logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    if task == "multiclass":
        return pd.DataFrame(chances).add_prefix("score_").assign(y=labels)
    return pd.DataFrame({"score": chances[:, 1].round(2) if task == "tied" else chances[:, 1], "y": labels})


def expected(task: str, log: pd.DataFrame) -> dict[str, float]:
    labels, scores = log["y"], log.drop(columns="y").to_numpy().squeeze()
    if task == "regression":
        return {
            "mae": metrics.mean_absolute_error(labels, scores),
            "rmse": metrics.root_mean_squared_error(labels, scores),
        }
    is_binary = scores.ndim == 1
    predicted = scores >= 0.5 if is_binary else scores.argmax(axis=1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average="binary" if is_binary else "macro"
    )
    return {
        "roc_auc": metrics.roc_auc_score(labels, scores, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(labels, predicted),
        "f1": f1,
        "precision": precision,
        "recall": recall,
        "brier": metrics.brier_score_loss(labels, scores),
    }


def largest_gap(binary: str, task: str, rows: int, folder: Path) -> float:
    rng = np.random.default_rng(rows)
    log = generate(task, rows, rng)
    log.to_parquet(folder / "log.parquet")
    generate(task, 2_000, rng).to_parquet(folder / "reference.parquet")
    command = [binary, "performance", str(folder / "reference.parquet"), str(folder / "log.parquet")]
    command += ["--prediction", ",".join(log.columns.drop("y")), "--label", "y", "--format", "json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    measured = {metric["name"]: metric["measured"] for metric in report["metrics"]}
    gap: float = max(abs(measured[name] - value) for name, value in expected(task, log).items())
    print(f"{task:10} {rows:>10,} rows: largest gap {gap:.1e}, AUC bound {report['current']['auc_bound']:.1e}")
    return gap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataforge", help="the binary")
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 2_000_000])
    args = parser.parse_args()
    tasks = ("binary", "tied", "saturated", "multiclass", "regression")
    with tempfile.TemporaryDirectory() as folder:
        gaps = [largest_gap(args.dataforge, task, rows, Path(folder)) for rows in args.rows for task in tasks]
    raise SystemExit(max(gaps) > TOLERANCE)


if __name__ == "__main__":
    main()
