"""Measures a check of many Markdown files against the stand-in's estate, and the delay of `docs watch`.

Usage: docs_speed.py DATAFORGE DOUBLE_RUN [--files 5000] [--datasets 10000]
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROSE = "It is rebuilt every night, and late rows are merged on the next run. Ask the owning team first.\n\n" * 15


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_until(is_so: Callable[[], bool]) -> float:
    start = time.monotonic()
    while not is_so():
        if time.monotonic() - start > 600:
            raise TimeoutError
        time.sleep(0.05)
    return time.monotonic() - start


@dataclass
class Bench:
    binary: str
    url: str
    folder: Path

    def call(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")

    def aspect(self, urn: str, name: str) -> Any:
        return self.call(f"/openapi/v3/entity/dataset/{urllib.parse.quote(urn, safe='')}/{name}")["value"]

    def rename_first_column(self, urn: str) -> None:
        schema = self.aspect(urn, "schemaMetadata")
        schema["fields"][0]["fieldPath"] += "_v2"
        self.call("/openapi/v3/entity/dataset?async=false", [{"urn": urn, "schemaMetadata": {"value": schema}}])

    def measure(self, label: str, *arguments: str) -> None:
        self.call("/_double/reset", {})
        with tempfile.TemporaryFile() as output:
            command = [self.binary, "docs", *arguments, "--format", "json"]
            process = subprocess.Popen(command, cwd=self.folder, env={"DATAHUB_GMS_URL": self.url}, stdout=output)
            usage = os.wait4(process.pid, 0)[2]
            requests = sum(n for route, n in self.call("/_double/counts")["routes"].items() if "_double" not in route)
            output.seek(0)
            verdicts = [doc["verdict"] for doc in json.load(output)["docs"]]
        tally = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
        print(f"{label:<34}{requests:>4} requests {usage.ru_utime + usage.ru_stime:>6.2f} s CPU  {tally}", flush=True)

    def live_delays(self, urns: list[str]) -> list[float]:
        def delay(urn: str) -> float:
            time.sleep(3)
            self.rename_first_column(urn)
            return wait_until(lambda: '"stale"' in json.dumps(self.aspect(urn, "structuredProperties")))

        folder = self.folder.with_name("live")
        folder.mkdir()
        options: dict[str, Any] = {"cwd": folder, "env": {"DATAHUB_GMS_URL": self.url}}
        subprocess.run([self.binary, "docs", "verify-doc", *urns], check=True, stdout=subprocess.DEVNULL, **options)
        with running([self.binary, "docs", "watch"], **options):
            return [delay(urn) for urn in urns]


def write_docs(folder: Path, urns: list[str], files: int, front_matter: bool) -> None:
    """Between them, the files name every dataset."""
    for number in range(files):
        about = urns[number::files]
        head = f"---\ndocfreshness_urn: {json.dumps(about)}\n---\n" if front_matter else ""
        names = " and ".join(f"`{urn.split(',')[1]}`" for urn in about)
        path = folder / f"area{number % 50}" / f"doc{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{head}# About {names}\n\n{PROSE}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataforge", type=Path)
    parser.add_argument("double")
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--datasets", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        estate, port, folder = (Path(name, part) for part in ("estate.json", "port", "docs"))
        size = ["--models", str(args.datasets // 5), "--datasets", str(args.datasets)]
        subprocess.run([args.double, "estate", *size, "--out", str(estate)], check=True, stdout=subprocess.DEVNULL)
        with running([args.double, "--port", "0", "--port-file", str(port), "--load", str(estate)]):
            wait_until(port.exists)
            bench = Bench(str(args.dataforge.resolve()), f"http://127.0.0.1:{port.read_text().strip()}", folder)
            urns = sorted(bench.call("/_double/dump/dataset?aspects=datasetProperties"))
            random.Random(1).shuffle(urns)
            write_docs(folder, urns, args.files, front_matter=True)
            bench.measure("verify-doc", "verify-doc", ".")
            bench.measure("check-tree", "check-tree", ".")
            for urn in urns[: len(urns) // 100]:
                bench.rename_first_column(urn)
            bench.measure("check-tree, 1% of tables changed", "check-tree", ".")
            write_docs(folder, urns, args.files, front_matter=False)
            bench.measure("the same by prose, --discover", "check-tree", ".", "--discover")
            delays = bench.live_delays([urn for urn in urns if ",raw." in urn][-7:])
            print(f"change to stamp: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s")


if __name__ == "__main__":
    main()
