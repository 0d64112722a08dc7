"""Holds the API to its own OpenAPI document with schemathesis, on the demo's story.

Usage: check_api.py DATAFORGE
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import measure_http
from harness import running

# A valid name, duration or check may still be unknown, which no schema can say.
SETTINGS = """
seed = 1
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404", "409"]
[generation]
max-examples = 50
"""


def with_real_values(client: measure_http.Client) -> str:
    """Settings under which each route also meets ids and names that exist."""
    lists = {name: json.loads(client.get(f"/api/v1/{name}"))[name] for name in ("models", "incidents", "proposals")}
    names = [model["name"] for model in lists["models"]] + [fault["entity"] for fault in lists["incidents"]]
    dictionaries = {
        "names": names,
        "ids": [item["id"] for item in lists["incidents"] + lists["proposals"]],
        "versions": [fault["version"] for fault in lists["incidents"] if fault["version"]],
        "lengths": ["4h", "2d"],
    }
    uses = {"path.urn": "names", "query.model": "names", "query.entity": "names", "body.entity": "names"}
    uses |= {"path.id": "ids", "body.version": "versions", "body.for": "lengths"}
    lines = [f"[dictionaries.{name}]\nvalues = {json.dumps(values)}" for name, values in dictionaries.items()]
    lines += ["[parameters]"]
    lines += [f'"{place}" = {{ dictionary = "{name}", probability = 0.7 }}' for place, name in uses.items()]
    return SETTINGS + "\n".join(lines)


def main(binary: str) -> int:
    command = [binary, "demo", "--serve", "--listen", "127.0.0.1:0", "--format", "json"]
    with tempfile.TemporaryDirectory() as folder:
        with running(command, cwd=folder, env={"HOME": folder}, stdout=subprocess.PIPE) as server:
            assert server.stdout
            address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
            Path(folder, "schemathesis.toml").write_text(with_real_values(measure_http.Client(address)))
            url = f"http://{address}/api/v1/openapi.json"
            return subprocess.call([Path(sys.executable).with_name("schemathesis"), "run", url], cwd=folder)


if __name__ == "__main__":
    sys.exit(main(os.path.abspath(sys.argv[1])))
