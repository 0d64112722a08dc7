"""Finds the dataforge binary and runs it."""

from __future__ import annotations

import json
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from .errors import DataforgeError

LOG = logging.getLogger("dataforge_agent")
EXIT_CLEAN = 0
EXIT_FAILING = 1


@dataclass(frozen=True)
class Output:
    """What a command that did its job left behind."""

    result: dict[str, Any]
    html: str
    is_failing: bool


def find_binary() -> Path:
    """The binary that `DATAFORGE_BIN` names, else the one that this package installed."""
    chosen = os.environ.get("DATAFORGE_BIN")
    if not chosen:
        return _installed_binary()
    found = shutil.which(chosen)
    if found is None:
        raise FileNotFoundError(f"DATAFORGE_BIN is {chosen!r}, which is not a program")
    return Path(found).absolute()


@cache
def _installed_binary() -> Path:
    try:
        files = metadata.files("dataforge-agent") or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name in ("dataforge", "dataforge.exe") and (path := Path(str(file.locate()))).is_file():
            return path.resolve()
    raise FileNotFoundError("the dataforge binary is missing; reinstall dataforge-agent, or set DATAFORGE_BIN")


def run(command: str, arguments: Sequence[str], folder: Path, labels: Mapping[str, str]) -> Output:
    """Runs a command for its JSON and its HTML page, which it writes in `folder`.

    `labels` gives the words to show in place of each temporary file's path.
    """
    page = folder / "report.html"
    try:
        finished = subprocess.run(
            [str(find_binary()), command, "--format=json", "--log-format=text", f"--html={page}", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except (OSError, ValueError) as error:
        raise DataforgeError(f"cannot run dataforge: {error}") from error

    def relabel(text: str) -> str:
        for path, label in labels.items():
            in_html = re.sub("[&<>'\"]", lambda match: f"&#{ord(match[0])};", path)
            for spelling in (json.dumps(path, ensure_ascii=False)[1:-1], in_html, path):
                text = text.replace(spelling, label)
        return text

    log, *errors = re.split(r"^error: ", relabel(finished.stderr), flags=re.MULTILINE)
    for line in log.splitlines():
        LOG.log(logging.INFO if " INFO " in line else logging.WARNING, "%s", line)
    if finished.returncode not in (EXIT_CLEAN, EXIT_FAILING):
        # A usage error goes on, after a blank line, with help that is meant for the shell.
        causes = [error.split("\n\n")[0].strip() for error in errors]
        raise DataforgeError("\n".join(causes) or f"dataforge ended with status {finished.returncode}: {log.strip()}")
    try:
        result = json.loads(relabel(finished.stdout))
        return Output(result, relabel(page.read_text(encoding="utf-8")), finished.returncode == EXIT_FAILING)
    except (OSError, ValueError) as error:
        raise DataforgeError(f"{finished.args[0]} gave no dataforge report: {error}") from error
