"""Times `dataforge performance` on a large Parquet log: unlabelled, labelled, and with its labels joined."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

FEATURES = 12
RUNS = 3
CASES = {
    "no labels": ["unlabelled.parquet"],
    "labels in the log": ["labelled.parquet"],
    "labels joined by a key": ["unlabelled.parquet", "--labels", "labels.parquet", "--on", "id"],
}


def generate(folder: Path, rows: int) -> None:
    """Runs in a process of its own, since a child's peak memory starts from its parent's."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(1)

    def table(size: int) -> pd.DataFrame:
        values = rng.normal(size=(size, FEATURES)) + rng.normal(size=(size, 1))
        logit = values @ np.linspace(-0.5, 0.7, FEATURES)
        frame = pd.DataFrame(values.round(2)).add_prefix("x")
        score = 1 / (1 + np.exp(-logit))
        return frame.assign(id=np.arange(size), score=score, y=(rng.random(size) < score).astype("int8"))

    table(20_000).to_parquet(folder / "reference.parquet")
    log = table(rows)
    log.to_parquet(folder / "labelled.parquet")
    log.drop(columns="y").to_parquet(folder / "unlabelled.parquet")
    log[["id", "y"]].sample(frac=1, random_state=rng).to_parquet(folder / "labels.parquet", index=False)


def run(command: list[str], folder: Path) -> tuple[float, float, float]:
    """Seconds of wall time and of CPU, and the peak megabytes."""
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != 0:
        raise SystemExit(f"{command} did not find the sound log ok")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataforge", type=Path, help="the binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        writer = Process(target=generate, args=(folder, args.rows))
        writer.start()
        writer.join()
        for case, arguments in CASES.items():
            command = [str(args.dataforge.resolve()), "performance", "reference.parquet", *arguments]
            runs = [run([*command, "--prediction", "score", "--label", "y"], folder) for _ in range(RUNS)]
            wall, cpu, memory = (statistics.median(figures) for figures in zip(*runs, strict=True))
            print(f"{case:24} {wall:.2f} s, {cpu:.2f} s of CPU, {memory:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
