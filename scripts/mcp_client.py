"""Through the official MCP client, takes a document from stale to fresh, and asks which models are hurt.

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
ON_CALL_TOOLS = {"list_models", "model_performance", "dataset_health", "explain_incident"}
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
    assert {tool.name for tool in (await client.list_tools()).tools} == called | ON_CALL_TOOLS


async def on_call(client: Client) -> str:
    """Answers "which of my models are hurt, why, and since when?", and types no URN but an incident's."""
    called = set()

    async def call(tool: str, **arguments: str) -> Any:
        called.add(tool)
        assert tool == "explain_incident" or "urn:" not in json.dumps(arguments), arguments
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.structured_content

    hurt = await call("list_models", status="failing")
    assert hurt["models"] and not hurt["is_stale"], hurt
    lines = []
    for model in hurt["models"]:
        health = await call("model_health", urn=model["name"])
        assert health["status"] == "failing", health
        for version in (await call("model_performance", urn=model["name"]))["versions"]:
            assert version["days"], version
            lines.append(f"{model['name']} {version['summary']}")
        for cause in model["causes"]:
            assert cause["title"] in [finding["title"] for finding in health["findings"]], cause
            assert (await call("explain_incident", urn=cause["incident"]))["started"] == cause["since"], cause
            if cause["entity"].startswith("urn:li:dataset:"):
                table = await call("dataset_health", urn=cause["entity"].split(",")[1])
                assert table["status"] == "failing" and model["name"] in table["models"], table
            lines.append(f"{model['name']}: {cause['title']}, since {cause['since']}")
    assert called >= ON_CALL_TOOLS, called
    return "\n".join(lines)


async def main(binary: str) -> None:
    for transport in ("stdio", "http"):
        for mode, revision in REVISIONS.items():
            with tempfile.TemporaryDirectory() as name:
                ingest(Path(name), "order_total", TEXT)
                with serve(binary, Path(name), transport) as server:
                    async with Client(server, mode=mode) as client:
                        assert client.protocol_version == revision, client.protocol_version
                        await story(client, Path(name))
            with tempfile.TemporaryDirectory() as name:
                subprocess.run([binary, "demo", "--export", name, "--faults"], check=True, capture_output=True)
                subprocess.run([binary, "scan", *CATALOG], cwd=name, env={}, capture_output=True)
                with serve(binary, Path(name), transport) as server:
                    async with Client(server, mode=mode) as client:
                        answer = await on_call(client)
            print(f"ok: {transport}, {revision}")
    print(answer)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
