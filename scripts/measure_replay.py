"""Scans a stream of `bench/run year` day by day, then times `replay` and compares their incidents.

Usage: measure_replay.py BINARY STREAM
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

#: The check, and the days on which the incident was opened and closed.
Incident = tuple[str, str, str]


def run(binary: Path, home: Path, arguments: list[str]) -> Any:
    command = [str(binary), *arguments, "--catalog", "catalog.json", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=home, capture_output=True, check=False).stdout)


def scan_daily(binary: Path, home: Path, stream: Path, days: list[Any]) -> dict[Incident, str]:
    """Each incident with its first title."""
    ended: dict[Incident, str] = {}
    still_open: dict[str, tuple[str, str, str]] = {}
    for day in days:
        for target, file in day["delivers"].items():
            (home / target).parent.mkdir(exist_ok=True)
            shutil.copyfile(stream / file, home / target)
        today = day["scan_at"][:10]
        findings = run(binary, home, ["scan", "--now", day["scan_at"]])["findings"]
        found = {finding["incident"]: finding for finding in findings if finding["incident"]}
        for urn in still_open.keys() - found.keys():
            check, opened, title = still_open.pop(urn)
            ended[check, opened, today] = title
        for urn, finding in found.items():
            still_open.setdefault(urn, (finding["check"], today, finding["title"]))
    return ended | {(check, opened, ""): title for check, opened, title in still_open.values()}


def main() -> None:
    binary, stream = (Path(argument).resolve() for argument in sys.argv[1:])
    days = json.loads((stream / "story.json").read_text())["days"]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for name in ("catalog.json", "dataforge.toml"):
            shutil.copyfile(stream / name, home / name)
        daily = scan_daily(binary, home, stream, days)
        start = time.monotonic()
        report = run(binary, home, ["replay", "--since", f"{len(days) - 1}d", "--now", days[-1]["scan_at"]])
        seconds = time.monotonic() - start
    replayed = {
        (incident["check"], incident["opened"][:10], (incident["closed"] or "")[:10]): incident["title"]
        for incident in report["incidents"]
    }
    print(f"replay took {seconds:.1f} s, and gave {len(daily.keys() & replayed.keys())} of {len(daily)} incidents")
    for side, own, other in (("daily scans", daily, replayed), ("replay", replayed, daily)):
        for incident in sorted(own.keys() - other.keys()):
            print(f"only in the {side}:", *incident, own[incident])


if __name__ == "__main__":
    main()
