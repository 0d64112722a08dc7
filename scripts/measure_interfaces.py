"""Times every command, HTTP route and MCP tool on estates of several sizes.

Usage: measure_interfaces.py DATAFORGE STAND_IN [--seed N] MODELS...

For each model there are 5 datasets with a rule and a migration each, 2.5 documents, 5 verified descriptions,
500 rows a side for drift, and a commit that changes a tenth of the tables. Needs GNU time and git.
Prints a Markdown table. A cell starts with dataforge's own CPU time. Its wall time includes the much slower stand-in's.
"""

import argparse
import hmac
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import measure_http
import workload
from harness import StandIn, running, stand_in, wait_until

REPEATS = 9
# Above what polling for change events costs.
IDLE_SHARE, QUIET_SECONDS = 0.005, 5
UNLINKED = ["/healthz", "/api/v1/openapi.json", "/console.css", "/console.js", "/sign-in"]
MORE_ASSERTIONS = "assertion results follow in later passes"
RANGE = ["--git", "HEAD~1..HEAD"]
SECRET, APPROVER, REPOSITORY = "benchmark", "U1", "acme/unwatched"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@dataclass
class Bench:
    binary: str
    server: StandIn
    folder: Path
    rows: dict[str, list[str]]
    settings: dict[str, str] = field(default_factory=dict)

    def options(self) -> dict[str, Any]:
        settings = {"DATAHUB_GMS_URL": self.server.url, "DATAHUB_TIMEOUT_SECONDS": "600", "PATH": os.environ["PATH"]}
        secrets = {"GITHUB_WEBHOOK_SECRET": SECRET, "SLACK_SIGNING_SECRET": SECRET, "SLACK_APPROVERS": APPROVER}
        return {"cwd": self.folder, "env": settings | secrets | self.settings}

    def note(self, label: str, seconds: float, *more: str) -> None:
        requests = self.server.take_request_count()
        self.rows[label].append(", ".join([milliseconds(seconds), *more, *[f"{requests} req"] * bool(requests)]))

    def run(self, label: str, *arguments: str) -> Any:
        """The label is the command, up to a comma."""
        self.server.take_request_count()
        with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile("r") as peak:
            command = [self.binary, "--format", "json", *label.split(",")[0].split(), *arguments]
            timed = ["time", "--quiet", "--format", "%M", "--output", peak.name, *command]
            started = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(timed, stdout=output, **self.options()).pid, 0)
            wall = f"wall {milliseconds(time.perf_counter() - started)}"
            assert os.waitstatus_to_exitcode(status) < 2, label
            self.note(f"`{label}`", usage.ru_utime + usage.ru_stime, wall, f"{int(peak.read()) / 1024:.0f} MB")
            output.seek(0)
            return json.load(output) if output.peek(1).startswith(b"{") else None

    def note_until_idle(self, label: str, process: int) -> None:
        wait_until_idle(process)
        self.note(label, processor_time(process))

    def ask(self, label: str, process: int, request: Callable[[], Any], repeats: int = 1, settle: bool = False) -> None:
        """The median time that a running dataforge spends on a request. With `settle`, on its aftermath too."""
        self.server.take_request_count()
        wall, cpu = [], []
        for _ in range(repeats):
            started, used = time.perf_counter(), processor_time(process)
            request()
            wall.append(time.perf_counter() - started)
            if settle:
                wait_until_idle(process)
            cpu.append(processor_time(process) - used)
        self.note(label, statistics.median(cpu), f"wall {milliseconds(statistics.median(wall))}")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.01)}f} ms"


def processor_time(process: int) -> float:
    """Linux numbers a process's clock so."""
    return time.clock_gettime(~process << 3 | 2)


def wait_until_idle(process: int) -> None:
    def is_idle() -> bool:
        before = processor_time(process)
        time.sleep(QUIET_SECONDS)
        return processor_time(process) - before < IDLE_SHARE * QUIET_SECONDS

    wait_until(is_idle)


def call_mcp(client: measure_http.Client, method: str, **parameters: Any) -> Any:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
    result = json.loads(client.post("/mcp", body, headers))["result"]
    assert not result.get("isError"), result
    return result


def lift(client: measure_http.Client, entity: str) -> None:
    client.connection.request("DELETE", path := f"/api/v1/silences?{urlencode({'entity': entity})}")
    client.answer(path)


def print_table(sizes: list[int], rows: dict[str, list[str]]) -> None:
    print("| | " + " | ".join(f"{models:,} models" for models in sizes) + " |\n" + "|---" * (len(sizes) + 1) + "|")
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cells)} |")


def time_commands(bench: Bench, urns: list[str], changed: list[str]) -> None:
    for command in ("--version", "completions bash", "schema", "demo", "health", "init", "scan, first"):
        bench.run(command)
    bench.run("drift", "reference.csv", "current.csv")
    bench.run("drift, with a report", "reference.csv", "current.csv", "--html", "report.html")
    bench.run("critmin score", "news")
    bench.run("docs verify-doc, every file", "docs")
    bench.run("docs verify-doc, every description", *urns)
    bench.run("impact", *RANGE)
    bench.run("docs ci, on a commit", "docs", *RANGE)
    bench.run("propose", *RANGE)
    for urn in changed:
        with bench.server.columns(urn) as columns:
            columns[0]["fieldPath"] += "_v2"
            columns.append({**columns[0], "fieldPath": "email", "description": ""})
    bench.run("proposals sync")
    bench.run("propose --audit")
    report = bench.run("scan, after the change")
    bench.run("scan, nothing new")
    bench.run("scan --catalog, a metadata file", "../estate.json", "--dry-run")
    finding = next(it for it in report["findings"] if it["check"] == "schema" and it["incident"])
    model, dataset = finding["affected_models"][0], finding["entity"]
    bench.run("scan --model", model)
    bench.run("scan --model, by name", workload.name_of(model))
    bench.run("incidents")
    bench.run("explain", model)
    bench.run("explain, by name", workload.name_of(model))
    bench.run("silence", dataset, "--for", "1h")
    bench.run("silence, by name", workload.name_of(dataset), "--for", "1h")
    bench.run("accept", dataset)
    bench.run("docs status", dataset)
    bench.run("docs check-doc", "docs/area0/doc0.md")
    bench.run("docs apply-edits", "docs/area0/doc0.md")
    bench.run("docs check-tree", "docs")
    bench.run("docs check-catalog")
    first, second, *_ = (it["id"] for it in bench.run("proposals list")["proposals"] if it["state"] == "held")
    for command, proposal in (("show", first), ("approve", first), ("undo", first), ("reject", second)):
        bench.run(f"proposals {command}", proposal)
    bench.run("audit")


def time_assertions(bench: Bench) -> None:
    """A pass publishes only so many results, so a large estate takes several before one is idle."""
    publishing = replace(bench, settings={"DATAHUB_ASSERTIONS": "true"})
    report, passes = publishing.run("scan, first with assertions"), 1
    while MORE_ASSERTIONS in json.dumps(report):
        report, passes = replace(publishing, rows=defaultdict(list)).run("scan"), passes + 1
    bench.rows["Passes to publish every assertion"].append(str(passes))
    publishing.run("scan, idle with assertions")


def time_routes(bench: Bench, client: measure_http.Client, process: int) -> None:
    paths = measure_http.calls(client)[1] | measure_http.pages(client) | set(UNLINKED)
    held = [it["id"] for it in json.loads(client.get("/api/v1/proposals?state=held"))["proposals"]]
    routes = {measure_http.kind_of(path).split("?")[0]: path for path in sorted(paths, key=len, reverse=True)}
    for route, path in sorted({**routes, "/api/v1/proposals/{id}": f"/api/v1/proposals/{held[0]}"}.items()):
        bench.ask(f"`GET {route}`", process, partial(client.get, path), REPEATS)
    [fault] = json.loads(client.get("/api/v1/incidents?limit=1"))["incidents"]
    for route, path, body in [
        ("/api/v1/proposals/{id}/approve", f"/api/v1/proposals/{held[0]}/approve", ""),
        ("/api/v1/proposals/decisions", "", json.dumps({"decision": "undo", "ids": held[:1]})),
        ("/proposals", "", urlencode({"reject": held[1]})),
        ("/sign-out", "", ""),
        ("/on-call", "", urlencode({"action": "silence", "subject": fault["entity"], "length": "1h", "reason": "x"})),
    ]:
        bench.ask(f"`POST {route}`", process, partial(client.post, path or route, body, FORM))

    def signed(text: str) -> str:
        return hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()

    push = json.dumps(
        {"ref": "refs/heads/work", "before": "1" * 40, "after": "2" * 40, "repository": {"full_name": REPOSITORY}}
    )
    headers = {"X-GitHub-Event": "push", "X-GitHub-Delivery": "1", "X-Hub-Signature-256": f"sha256={signed(push)}"}
    bench.ask("`POST /webhooks/github`", process, partial(client.post, "/webhooks/github", push, headers))
    press = {"user": {"id": APPROVER}, "actions": [{"action_id": "reject", "value": held[2]}]}
    click, now = urlencode({"payload": json.dumps(press)}), str(int(time.time()))
    headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signed(f'v0:{now}:{click}')}"}
    bench.ask("`POST /webhooks/slack`", process, partial(client.post, "/webhooks/slack", click, headers))


def time_on_call(bench: Bench, client: measure_http.Client, process: int) -> None:
    """Each CPU time includes the recheck of the models that the action reaches."""
    wait_until_idle(process)
    client.connection.close()
    faults = json.loads(client.get("/api/v1/incidents?check=schema"))["incidents"]
    fault = next(it for it in faults if it["version"] and not it["silenced"])
    name = workload.name_of(fault["entity"])
    silence = json.dumps({"entity": name, "for": "1h", "reason": "x"})
    shown = json.dumps({"version": fault["version"]})
    requests: dict[str, Callable[[], object]] = {
        "POST /api/v1/silences": partial(client.post, "/api/v1/silences", silence, {}),
        "DELETE /api/v1/silences": partial(lift, client, name),
        "POST /api/v1/incidents/{id}/accept": partial(
            client.post, f"/api/v1/incidents/{fault['id']}/accept", shown, {}
        ),
    }
    for route, request in requests.items():
        # The server may have closed an idle connection meanwhile.
        client.connection.close()
        bench.ask(f"`{route}`", process, request, settle=True)


def time_tools(bench: Bench, client: measure_http.Client, process: int, dataset: str) -> None:
    request = partial(call_mcp, client)
    [fault] = json.loads(client.get("/api/v1/incidents?limit=1"))["incidents"]
    model = workload.name_of(fault["affected_models"][0])
    special = {
        "check_doc_text": {"text": f"`{workload.name_of(dataset)}` holds the orders.\n\n{workload.PROSE}"},
        "apply_suggested_edits": {"urn": dataset, "text": workload.PROSE},
        "model_health": {"urn": model},
        "model_performance": {"urn": model},
        "dataset_health": {"urn": fault["entity"]},
        "list_models": {},
        "list_incidents": {},
        "explain_incident": {"urn": fault["incident"]},
    }
    for tool in request("tools/list")["tools"]:
        arguments = special.get(tool["name"], {"urn": dataset})
        bench.ask(
            f"MCP `{tool['name']}`", process, partial(request, "tools/call", name=tool["name"], arguments=arguments)
        )


def measure(bench: Bench, models: int, seed: int) -> None:
    columns = workload.columns_of(bench.folder.with_name("estate.json"))
    urns = sorted(columns)
    changed = random.Random(seed).sample(urns, len(urns) // 10)
    workload.write_config(bench.folder, urns)
    workload.write_docs(bench.folder / "docs", urns, len(urns) // 2, front_matter=True)
    workload.write_data(bench.folder, rows=500 * models, articles=models)
    workload.write_history(bench.folder, columns, changed)
    time_commands(bench, urns, changed)

    with running([bench.binary, "docs", "watch"], **bench.options()) as watch:
        bench.note_until_idle("`docs watch`, until idle", watch.pid)
    with running([bench.binary, "mcp"], stdin=subprocess.PIPE, **bench.options()) as server:
        bench.note_until_idle("`mcp`, until idle", server.pid)
    log, command = bench.folder / "log", [bench.binary, "watch", "--interval", "1h", "--listen", "127.0.0.1:0"]
    with log.open("wb") as errors, running(command, stderr=errors, **bench.options()) as watch:
        client = measure_http.after_first_pass(watch, log)
        bench.note_until_idle("`watch`, until idle", watch.pid)
        time_routes(bench, client, watch.pid)
        time_tools(bench, client, watch.pid, changed[0])
        time_on_call(bench, client, watch.pid)
    time_assertions(bench)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataforge", type=os.path.abspath)
    parser.add_argument("stand_in")
    parser.add_argument("models", type=int, nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows: dict[str, list[str]] = defaultdict(list)
    try:
        for models in options.models:
            with (
                tempfile.TemporaryDirectory() as name,
                stand_in(options.stand_in, Path(name), models, options.seed) as it,
            ):
                measure(Bench(options.dataforge, it, Path(name, "checkout"), rows), models, options.seed)
    finally:
        print_table(options.models, rows)


if __name__ == "__main__":
    main()
