"""Measures how fast `watch` answers while its passes run back to back.

Usage: measure_http.py DATAFORGE ESTATE [--seconds 60] [--passes 3] [--limit-ms 100]

ESTATE is a DataHub metadata file. One client asks for each kind of page and API call in turn; the pages are found
by following the console's links. Prints a Markdown table, and exits with 1 if any p95 is over the limit.
"""

import argparse
import html
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

PAGES_CRAWLED = 60
FIRST_PASS_SECONDS = 900


class Client:
    def __init__(self, address: str) -> None:
        self.connection = HTTPConnection(address, timeout=60)

    def get(self, path: str) -> str:
        self.connection.request("GET", path)
        return self.answer(path)

    def post(self, path: str, body: str, headers: dict[str, str]) -> str:
        self.connection.request("POST", path, body, headers)
        return self.answer(path)

    def answer(self, path: str) -> str:
        reply = self.connection.getresponse()
        body = reply.read().decode(errors="replace")
        if reply.status >= 400:
            sys.exit(f"{path} answered {reply.status}: {body[:200]}")
        return body

    def passes(self) -> int:
        found = re.search(r'^dataforge_passes_total\{result="ok"\} (\d+)$', self.get("/metrics"), re.MULTILINE)
        assert found
        return int(found[1])


def after_first_pass(watch: subprocess.Popen[bytes], log: Path) -> Client:
    client, deadline = None, time.monotonic() + FIRST_PASS_SECONDS
    while client is None or client.passes() == 0:
        if watch.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"watch finished no pass:\n{log.read_text()}")
        time.sleep(0.2)
        if client is None and (found := re.search(r"listening on http://(\S+)\n", log.read_text())):
            client = Client(found[1])
    return client


def kind_of(path: str) -> str:
    """The path without its ids and parameter values."""
    parts = urlsplit(path)
    route = "/".join(part if re.fullmatch(r"[a-z.-]*|v1", part) else "{id}" for part in parts.path.split("/"))
    names = "&".join(sorted(parse_qs(parts.query)))
    return f"{route}?{names}" if names else route


def pages(client: Client) -> set[str]:
    """Follows one link of each kind, and keeps all that it sees."""
    found, pending, kinds = {"/"}, ["/"], {"/"}
    while pending and len(kinds) < PAGES_CRAWLED:
        for link in re.findall(r'<a [^>]*href="(/(?!/)[^"#]*)', client.get(pending.pop(0))):
            found.add(path := html.unescape(link))
            if kind_of(path) not in kinds:
                kinds.add(kind_of(path))
                pending.append(path)
    return found


def calls(client: Client) -> tuple[int, set[str]]:
    """The number of models, and requests that reach across them."""
    lists = [
        "status",
        "models",
        "incidents",
        "docs",
        "proposals",
        "audit",
        "silences",
        "models?status=ok",
        "models?limit=1000",
    ]
    paths = {"/metrics", *(f"/api/v1/{name}" for name in lists)}
    total = json.loads(client.get("/api/v1/models"))["total"]
    for offset in range(0, total, max(1, total // 50)):
        [model] = json.loads(client.get(f"/api/v1/models?limit=1&offset={offset}"))["models"]
        urn, name = quote(model["urn"], safe=""), quote(model["name"], safe="")
        paths |= {
            f"/models?q={name}",
            f"/model?urn={urn}",
            *(f"/api/v1/incidents/{fault}" for fault in model["faults"]),
        }
        paths |= {f"/api/v1/{end}" for end in [f"models/{urn}", f"models?q={name}", f"models?offset={offset}"]}
        paths |= {f"/api/v1/{start}={urn}" for start in ["incidents?model", "history?entity", "performance?model"]}
    return total, paths


def measure(client: Client, seconds: float, passes: int, with_pages: bool) -> dict[str, list[float]]:
    models, paths = calls(client)
    paths = paths | pages(client) if with_pages else {path for path in paths if not path.startswith("/model")}
    by_kind: dict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        by_kind[kind_of(path)].append(path)
    times: dict[str, list[float]] = defaultdict(list)
    chance, first, start = random.Random(7), client.passes(), time.monotonic()
    while time.monotonic() - start < seconds or client.passes() - first < passes:
        for kind, choices in by_kind.items():
            path, sent = chance.choice(choices), time.perf_counter()
            client.get(path)
            times[kind].append((time.perf_counter() - sent) * 1000)
    print(f"{models} models; {client.passes() - first} passes in {time.monotonic() - start:.0f} s\n")
    return times


def percentile(times: list[float], share: float) -> float:
    return sorted(times)[math.ceil(len(times) * share) - 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataforge", type=os.path.abspath)
    parser.add_argument("estate", type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=60, help="measure for at least this long")
    parser.add_argument("--passes", type=int, default=3, help="and for at least this many passes")
    parser.add_argument("--limit-ms", type=float, default=100)
    parser.add_argument("--api-only", action="store_true")
    options = parser.parse_args()
    command = [options.dataforge, "watch", "--catalog", options.estate, "--listen", "127.0.0.1:0", "--interval", "0.01"]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as errors:
        # With none of the user's settings, so that no real service is told anything.
        watch = subprocess.Popen(command, cwd=folder, env={"HOME": folder}, stdout=subprocess.DEVNULL, stderr=errors)
        try:
            times = measure(after_first_pass(watch, log), options.seconds, options.passes, not options.api_only)
        finally:
            watch.kill()
            watch.wait()
    print("| Request | Count | p50 | p95 | Slowest |\n|---|---|---|---|---|")
    for kind, taken in times.items():
        figures = " | ".join(f"{percentile(taken, share):.1f} ms" for share in (0.5, 0.95, 1))
        print(f"| `{kind}` | {len(taken)} | {figures} |")
    sys.exit(any(percentile(taken, 0.95) > options.limit_ms for taken in times.values()))


if __name__ == "__main__":
    main()
