"""Times what is asked about models, by name, when each has 90 days of history.

Usage: measure_models.py DATAFORGE MODELS...

The catalog is a metadata file with five tables for each model, and one model in ten is failing. Prints a
Markdown table of dataforge's own processor time: the median of 21 requests, and in brackets the 95th percentile.
"""

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote

import history
from harness import Aspect, running, write_catalog
from measure_http import Client, after_first_pass, percentile
from measure_interfaces import call_mcp, lift, print_table, processor_time

REPEATS = 21


def model_urn(number: int) -> str:
    return f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,m{number},PROD)"


def table_urn(number: int, depth: int) -> str:
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,team{number}.t{number}_{depth},PROD)"


def estate(models: int) -> list[Aspect]:
    now = int(time.time() * 1000)
    aspects: list[Aspect] = []
    for number in range(models):
        feature = f"urn:li:mlFeature:(f{number},amount)"
        aspects.append((model_urn(number), "mlModelProperties", {"name": f"Model {number}", "mlFeatures": [feature]}))
        aspects.append((feature, "mlFeatureProperties", {"sources": [table_urn(number, 0)]}))
        written = {"lastModified": {"time": now - 3_600_000 * (1 if number % 10 else 40)}}
        for depth in range(5):
            upstreams = [{"dataset": table_urn(number, depth + 1)}] * (depth < 4)
            aspects.append((table_urn(number, depth), "datasetProperties", written))
            aspects.append((table_urn(number, depth), "upstreamLineage", {"upstreams": upstreams}))
    return aspects


def requests(client: Client) -> dict[str, Callable[[], object]]:
    def tool(name: str, **arguments: str) -> None:
        call_mcp(client, "tools/call", name=name, arguments=arguments)

    def silence_and_lift() -> None:
        client.post("/api/v1/silences", json.dumps({"entity": "t11_4", "for": "1h", "reason": "a test"}), {})
        lift(client, "t11_4")

    paths = [f"/model?urn={quote(model_urn(10))}", f"/dataset?urn={quote(table_urn(10, 4))}", "/incidents/resolved"]
    routes = ["models/Model%2010", "history?entity=m10", "performance?model=m10", "silences", "openapi.json"]
    paths += [*(f"/api/v1/{route}" for route in routes), "/metrics"]
    gets = {f"`GET {path.split('?')[0].replace('Model%2010', 'NAME')}`": partial(client.get, path) for path in paths}
    return {
        **gets,
        "`GET /api/v1/models/URN`": partial(client.get, f"/api/v1/models/{quote(model_urn(10), safe='')}"),
        "`POST` and `DELETE /api/v1/silences`": silence_and_lift,
        "MCP `list_models`": partial(tool, "list_models", status="failing"),
        "MCP `model_performance`": partial(tool, "model_performance", urn="Model 10"),
        "MCP `model_health`": partial(tool, "model_health", urn="Model 10"),
        "MCP `dataset_health`": partial(tool, "dataset_health", urn="t10_4"),
    }


def measure(binary: str, lender: Path, folder: Path, models: int, rows: dict[str, list[str]]) -> None:
    write_catalog(folder / "catalog.json", estate(models))
    command = [binary, "watch", "--catalog", "catalog.json", "--interval", "1h", "--listen", "127.0.0.1:0"]
    with (log := folder / "log").open("wb") as errors, running(command, cwd=folder, env={}, stderr=errors) as watch:
        client = after_first_pass(watch, log)
        history.lend(lender, folder, map(model_urn, range(models)))
        # The server may have closed an idle connection meanwhile.
        client.connection.close()
        for label, request in requests(client).items():
            spent = []
            for _ in range(REPEATS):
                start = processor_time(watch.pid)
                request()
                spent.append((processor_time(watch.pid) - start) * 1000)
            rows[label].append(f"{percentile(spent, 0.5):.1f} ms ({percentile(spent, 0.95):.1f})")


def main(binary: str, sizes: list[int]) -> None:
    rows: dict[str, list[str]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        history.build(binary, Path(name, "history"))
        for models in sizes:
            measure(binary, Path(name, "history"), Path(name, str(models)), models, rows)
    print_table(sizes, rows)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), [int(size) for size in sys.argv[2:]])
