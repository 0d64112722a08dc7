"""Times the console's pages, and what is asked about models by name, when each has 90 days of history.

Usage: measure_models.py DATAFORGE MODELS...

The catalog is a metadata file with five tables for each model. One model in ten is failing, and another has recovered.
Pages show the model and table that history.py plays, and every other model gets a copy of that model's metrics.
A cell is the median and, in brackets, the 95th percentile of 41 requests: in wall time, then in dataforge's CPU time.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import history
from harness import Aspect, running, write_catalog
from measure_http import Client, after_first_pass, percentile
from measure_interfaces import call_mcp, print_table, processor_time

REPEATS = 41


def model_urn(number: int) -> str:
    return f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,m{number},PROD)"


def table_urn(number: int, depth: int) -> str:
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,team{number}.t{number}_{depth},PROD)"


def estate(models: int, late_in_ten: int) -> list[Aspect]:
    now = int(time.time() * 1000)
    aspects = list(history.ASPECTS)
    for number in range(models - 1):
        feature = f"urn:li:mlFeature:(f{number},amount)"
        aspects.append((model_urn(number), "mlModelProperties", {"name": f"Model {number}", "mlFeatures": [feature]}))
        aspects.append((feature, "mlFeatureProperties", {"sources": [table_urn(number, 0)]}))
        written = {"lastModified": {"time": now - 3_600_000 * (40 if number % 10 < late_in_ten else 1)}}
        for depth in range(5):
            upstreams = [{"dataset": table_urn(number, depth + 1)}] * (depth < 4)
            aspects.append((table_urn(number, depth), "datasetProperties", written))
            aspects.append((table_urn(number, depth), "upstreamLineage", {"upstreams": upstreams}))
    return aspects


def pages(client: Client) -> dict[str, str]:
    """Fails unless the pages with charts have something to draw."""
    [fault] = json.loads(client.get("/api/v1/incidents?model=churn"))["incidents"]
    model = f"/model?{urlencode({'urn': history.MODEL})}"
    charted = {
        "A model's page": (model, "cost of each feature"),
        "A dataset's page": (f"/dataset?{urlencode({'urn': history.TABLE})}", "Drift by column and day"),
        "A column's page": (f"/column?{urlencode({'urn': history.TABLE, 'show': 'amount'})}", "PSI by day"),
        "An open incident's page": (f"/incidents/{fault['id']}", "PSI"),
        "A resolved incident's page": (
            re.findall(r'href="(/incidents/urn[^"]+)', client.get("/incidents/resolved"))[0],
            "recovered",
        ),
    }
    for label, (path, words) in charted.items():
        assert words in client.get(path), label
    lists = ["/", "/models", "/models?q=churn", "/incidents", "/incidents/resolved", "/audit", "/audit?urn=orders"]
    return {label: path for label, (path, _) in charted.items()} | {f"`GET {path}`": path for path in lists}


def requests(client: Client) -> dict[str, Callable[[], object]]:
    def tool(name: str, **arguments: str) -> None:
        call_mcp(client, "tools/call", name=name, arguments=arguments)

    routes = ["models/churn", "history?entity=churn", "performance?model=churn", "silences", "openapi.json"]
    paths = pages(client) | {f"`GET {path}`": path for path in [*(f"/api/v1/{route}" for route in routes), "/metrics"]}
    return {
        **{label: partial(client.get, path) for label, path in paths.items()},
        "MCP `list_models`": partial(tool, "list_models", status="failing"),
        "MCP `model_performance`": partial(tool, "model_performance", urn="Churn risk"),
        "MCP `model_health`": partial(tool, "model_health", urn="Model 10"),
        "MCP `dataset_health`": partial(tool, "dataset_health", urn="t10_4"),
    }


def summary(seconds: list[float]) -> str:
    return f"{percentile(seconds, 0.5) * 1000:.1f} ({percentile(seconds, 0.95) * 1000:.1f}) ms"


def measure(binary: str, folder: Path, models: int, rows: dict[str, list[str]]) -> None:
    history.build(binary, folder)
    write_catalog(folder / "catalog.json", estate(models, late_in_ten=2))
    scan = [binary, "scan", "--catalog", "catalog.json", "--fail-on", "never"]
    subprocess.run(scan, cwd=folder, env={}, check=True, stdout=subprocess.DEVNULL)
    write_catalog(folder / "catalog.json", estate(models, late_in_ten=1))
    command = [binary, "watch", "--catalog", "catalog.json", "--interval", "1h", "--listen", "127.0.0.1:0"]
    with (log := folder / "log.txt").open("wb") as errors, running(command, cwd=folder, env={}, stderr=errors) as watch:
        client = after_first_pass(watch, log)
        history.lend(folder, map(model_urn, range(models - 1)))
        # The server may have closed an idle connection meanwhile.
        client.connection.close()
        for label, request in requests(client).items():
            wall, cpu = [], []
            for _ in range(REPEATS):
                started, used = time.perf_counter(), processor_time(watch.pid)
                request()
                wall.append(time.perf_counter() - started)
                cpu.append(processor_time(watch.pid) - used)
            rows[label].append(f"{summary(wall)}, CPU {summary(cpu)}")


def main(binary: str, sizes: list[int]) -> None:
    rows: dict[str, list[str]] = defaultdict(list)
    for models in sizes:
        with tempfile.TemporaryDirectory() as folder:
            measure(binary, Path(folder), models, rows)
    print_table(sizes, rows)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), [int(size) for size in sys.argv[2:]])
