"""Measures a pass on generated estates, and the time from a dropped column to its incident.

Usage: measure_scale.py DATAFORGE STAND_IN MODELS...

STAND_IN is the program that starts the DataHub stand-in and generates its estates. Prints a Markdown table.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SEED = "7"
DROPS_TIMED = 3


def call(url: str, body: Any = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(urllib.request.Request(url, data, {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def scan(command: list[str], url: str, folder: Path) -> tuple[str, Path]:
    """The requests, CPU seconds and peak memory of one pass, and its report."""
    call(f"{url}/_double/reset", {})
    with (folder / "report.json").open("wb") as report:
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=report, cwd=folder).pid, 0)
    requests, cpu = call(f"{url}/_double/counts")["total"], usage.ru_utime + usage.ru_stime
    return f"{requests} | {cpu:.2f} s | {usage.ru_maxrss / 1024:.0f} MB", folder / "report.json"


def seconds_to_incident(dataforge: str, url: str, folder: Path, datasets: list[str]) -> list[float]:
    command = [dataforge, "watch", "--interval", "1h", "--listen", "127.0.0.1:0", "--format", "json"]
    times = []
    with running(command, stdout=subprocess.PIPE, cwd=folder) as watch:
        assert watch.stdout
        watch.stdout.readline()
        for urn in datasets:
            time.sleep(3)
            [entity] = call(f"{url}/openapi/v3/entity/dataset/batchGet", [{"urn": urn, "schemaMetadata": {}}])
            entity["schemaMetadata"]["value"]["fields"].pop()
            start = time.monotonic()
            call(f"{url}/openapi/v3/entity/dataset?async=false", [entity])
            assert json.loads(watch.stdout.readline())["actions"]["raised"]
            times.append(time.monotonic() - start)
    return times


def measure(dataforge: str, stand_in: str, models: str, folder: Path) -> None:
    estate, port = folder / "estate.json", folder / "port"
    subprocess.run([stand_in, "estate", "--models", models, "--seed", SEED, "--out", estate], check=True)
    with running([stand_in, "--port", "0", "--port-file", str(port), "--load", str(estate)]):
        while not port.exists():
            time.sleep(0.1)
        url = os.environ["DATAHUB_GMS_URL"] = f"http://127.0.0.1:{port.read_text().strip()}"
        command = [dataforge, "scan", "--format", "json"]
        for name, flags in [("read-only, no state", ["--dry-run"]), ("first, with its writes", []), ("later", [])]:
            figures, report = scan(command + flags, url, folder)
            print(f"| {models} | {name} | {figures} |", flush=True)
        # A child inherits this process's peak memory, so the report is read only after the passes.
        inputs = [model["inputs"] for model in json.loads(report.read_text())["models"] if model["inputs"]]
        dropped = sorted({datasets[-1] for datasets in inputs})[-DROPS_TIMED:]
        times = ", ".join(f"{seconds:.1f} s" for seconds in seconds_to_incident(dataforge, url, folder, dropped))
        print(f"| {models} | dropped column to incident: {times} | | | |", flush=True)


def main(dataforge: str, stand_in: str, *sizes: str) -> None:
    print("| Models | Pass | Requests | CPU | Peak memory |\n|---|---|---|---|---|")
    for models in sorted(sizes, key=int):
        with tempfile.TemporaryDirectory() as folder:
            measure(os.path.abspath(dataforge), stand_in, models, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
