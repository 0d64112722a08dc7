"""Takes a document from stale to fresh through the official MCP client.

Usage: mcp_client.py DATAFORGE
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

ORDERS = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
REVENUE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.daily_revenue,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,forecast,PROD)"
TEXT = "Sums `order_total` by day."
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
CATALOG = ["--catalog", "catalog.json"]


def ingest(folder: Path, column: str, description: str) -> None:
    field = {"fieldPath": column, "nativeDataType": "DOUBLE", "description": "What the customer paid"}
    aspects = [
        (ORDERS, "schemaMetadata", {"fields": [field]}),
        (REVENUE, "upstreamLineage", {"upstreams": [{"dataset": ORDERS}]}),
        (REVENUE, "datasetProperties", {"description": description}),
        (MODEL, "mlModelTrainingData", {"trainingData": [{"dataset": REVENUE}]}),
    ]
    records = [{"entityUrn": urn, "aspectName": name, "aspect": {"json": value}} for urn, name, value in aspects]
    draft = folder / "draft.json"
    draft.write_text(json.dumps(records))
    draft.replace(folder / "catalog.json")


@contextmanager
def serve(binary: str, folder: Path, transport: str) -> Iterator[StdioServerParameters | str]:
    if transport == "stdio":
        yield StdioServerParameters(command=binary, args=["mcp", *CATALOG], cwd=folder)
        return
    command = [binary, "watch", "--listen", "127.0.0.1:0", *CATALOG]
    with subprocess.Popen(
        command, cwd=folder, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr
            yield next(line.split()[-1] for line in process.stderr if "listening on" in line) + "/mcp"
        finally:
            process.terminate()


async def story(client: Client, folder: Path) -> None:
    called = set()

    async def call(tool: str, **arguments: str) -> Any:
        called.add(tool)
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.structured_content

    assert (await call("check_freshness", urn=REVENUE))["verdict"] == "unverified"
    first = await call("verify_freshness", urn=REVENUE)
    ingest(folder, "revenue_amount", TEXT)

    stale = await call("check_catalog_doc", urn=REVENUE)
    assert (stale["verdict"], stale["untrusted_text"]) == ("stale", TEXT), stale
    assert stale["changes"][0]["reason"] == "shop.orders: column `order_total` renamed to `revenue_amount`", stale
    note = await call("check_doc_text", text="# Notes\ndaily_revenue adds up order_total.")
    assert (note["verdict"], note["edits"][0]["lines"]) == ("stale", [2]), note
    outdated = await client.call_tool("verify_freshness", {"urn": REVENUE, "fingerprint": first["fingerprint"]})
    assert outdated.is_error, outdated

    edited = (await call("apply_suggested_edits", urn=REVENUE))["untrusted_text"]
    assert edited == "Sums `revenue_amount` by day.", edited
    ingest(folder, "revenue_amount", edited)
    assert (await call("verify_freshness", urn=REVENUE, fingerprint=stale["fingerprint"]))["warnings"] == []
    assert (await call("check_freshness", urn=REVENUE))["verdict"] == "fresh"

    assert ORDERS in (await call("model_health", urn=MODEL))["inputs"]
    assert (await call("list_incidents"))["total"] == 0
    assert {tool.name for tool in (await client.list_tools()).tools} == called | {"explain_incident"}


async def main(binary: str) -> None:
    for transport in ("stdio", "http"):
        for mode, revision in REVISIONS.items():
            with tempfile.TemporaryDirectory() as name:
                ingest(Path(name), "order_total", TEXT)
                with serve(binary, Path(name), transport) as server:
                    async with Client(server, mode=mode) as client:
                        assert client.protocol_version == revision, client.protocol_version
                        await story(client, Path(name))
            print(f"ok: {transport}, {revision}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
