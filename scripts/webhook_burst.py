"""Times the answers of `dataforge watch` to a burst of signed GitHub deliveries.

Usage: python3 scripts/webhook_burst.py target/release/dataforge [--deliveries 500] [--senders 50]

Every delivery has a connection of its own, and its time runs from connecting to the status line. The worker runs
meanwhile. The process is killed after the last answer, and every delivery must then be in the queue or the audit trail.
"""

import argparse
import asyncio
import hashlib
import hmac
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

SECRET = "benchmark"
CONFIG = '[[repo]]\nname = "acme/warehouse"\nplatform = "postgres"\n'


def delivery(number: int) -> bytes:
    """A push of about 8 kB, GitHub's usual size, to a branch that needs no call to its API."""
    payload = {
        "ref": "refs/heads/work",
        "before": f"{number + 1:040x}",
        "after": f"{number + 2:040x}",
        "repository": {"full_name": "acme/warehouse", "default_branch": "main"},
        "commits": [{"message": "x" * 400}] * 20,
    }
    body = json.dumps(payload).encode()
    signature = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
    head = (
        f"POST /webhooks/github HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(body)}\r\n"
        f"X-GitHub-Event: push\r\nX-GitHub-Delivery: d{number}\r\nX-Hub-Signature-256: sha256={signature}\r\n\r\n"
    )
    return head.encode() + body


async def burst(port: int, requests: list[bytes], senders: int) -> list[float]:
    """The milliseconds that each answer took."""
    turns = asyncio.Semaphore(senders)

    async def send(request: bytes) -> float:
        async with turns:
            start = time.perf_counter()
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            status = await reader.readline()
            elapsed = time.perf_counter() - start
            writer.close()
        if b" 202 " not in status:
            raise RuntimeError(f"a delivery was answered with {status!r}")
        return elapsed * 1000

    return await asyncio.gather(*map(send, requests))


class QuietGitHub(BaseHTTPRequestHandler):
    """Tells the look for missed pushes that the default branch has not moved."""

    def do_GET(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"default_branch": "main", "commit": {"sha": "a" * 40}}).encode())


def quiet_github() -> str:
    server = HTTPServer(("127.0.0.1", 0), QuietGitHub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def wait_for_port(log: Path, watch: subprocess.Popen[bytes]) -> int:
    while watch.poll() is None:
        if found := re.search(r"listening on http://127\.0\.0\.1:(\d+)", log.read_text()):
            return int(found[1])
        time.sleep(0.05)
    sys.exit(f"watch ended:\n{log.read_text()}")


def stored(state: Path) -> int:
    database = sqlite3.connect(state)
    rows = database.execute("SELECT body FROM jobs UNION ALL SELECT body FROM audit").fetchall()
    database.close()
    return len({found for (body,) in rows for found in re.findall(r'"(?:id|delivery)":"(d\d+)"', body)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--deliveries", type=int, default=500)
    parser.add_argument("--senders", type=int, default=50, help="deliveries in flight at once")
    options = parser.parse_args()
    requests = [delivery(number) for number in range(options.deliveries)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "dataforge.toml").write_text(CONFIG)
        (folder / "catalog.json").write_text("[]")
        command = [options.binary.resolve(), "watch", "--catalog", "catalog.json", "--listen", "127.0.0.1:0"]
        environment = {"GITHUB_WEBHOOK_SECRET": SECRET, "GITHUB_API_URL": quiet_github(), "HOME": name}
        with (folder / "log").open("wb") as log:
            watch = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            port = wait_for_port(folder / "log", watch)
            times = sorted(asyncio.run(burst(port, requests, options.senders)))
        finally:
            watch.kill()
            watch.wait()
        kept = stored(folder / ".dataforge/state/state.db")
    p50, p99 = (times[min(len(times) - 1, int(len(times) * share))] for share in (0.5, 0.99))
    print(f"{len(times)} deliveries, {options.senders} at once: p50 {p50:.1f} ms, p99 {p99:.1f} ms, {kept} stored")
    sys.exit(kept != len(times))


if __name__ == "__main__":
    main()
