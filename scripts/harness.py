"""What the scripts share: background processes, metadata files and DataHub's stand-in."""

import json
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 900

#: An entity's URN, and the name and value of one of its aspects.
Aspect = tuple[str, str, object]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(is_so: Callable[[], object], patience: float = PATIENCE_SECONDS) -> float:
    """The seconds that it took."""
    start = time.monotonic()
    while not is_so():
        if time.monotonic() - start > patience:
            raise TimeoutError
        time.sleep(0.05)
    return time.monotonic() - start


@dataclass
class StandIn:
    url: str

    def call(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")

    def take_request_count(self) -> int:
        """Since the last call."""
        routes: dict[str, int] = self.call("/_double/counts")["routes"]
        self.call("/_double/reset", {})
        return sum(count for route, count in routes.items() if "_double" not in route)

    def aspect(self, urn: str, name: str) -> Any:
        return self.call(f"/openapi/v3/entity/dataset/{urllib.parse.quote(urn, safe='')}/{name}")["value"]

    def write(self, urn: str, name: str, value: Any) -> None:
        self.call("/openapi/v3/entity/dataset?async=false", [{"urn": urn, name: {"value": value}}])

    @contextmanager
    def columns(self, urn: str) -> Iterator[list[dict[str, Any]]]:
        """A dataset's columns, which are written back at the end."""
        schema = self.aspect(urn, "schemaMetadata")
        yield schema["fields"]
        self.write(urn, "schemaMetadata", schema)


def write_catalog(path: Path, aspects: Iterable[Aspect]) -> None:
    """A metadata file, crawled just now, which both `--catalog` and the stand-in read."""
    crawl = {"changeType": "UPSERT", "systemMetadata": {"lastObserved": int(time.time() * 1000)}}
    records = [{"entityUrn": urn, "aspectName": name, "aspect": {"json": it}, **crawl} for urn, name, it in aspects]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(records))


def schema_of(urn: str, columns: Iterable[str]) -> Aspect:
    text = {"nativeDataType": "TEXT", "type": {"type": {"com.linkedin.schema.StringType": {}}}}
    platform, name, _ = urn.removeprefix("urn:li:dataset:(").split(",")
    schema = {"schemaName": name, "platform": platform, "version": 0, "hash": ""}
    raw = {"platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}}}
    return urn, "schemaMetadata", schema | raw | {"fields": [{"fieldPath": column, **text} for column in columns]}


@contextmanager
def serving(program: str, catalog: Path) -> Iterator[StandIn]:
    port = catalog.with_name("port")
    with running([program, "--port", "0", "--port-file", str(port), "--load", str(catalog)]):
        wait_until(port.exists)
        yield StandIn(f"http://127.0.0.1:{port.read_text().strip()}")


@contextmanager
def stand_in(program: str, folder: Path, models: int, seed: int) -> Iterator[StandIn]:
    """The estate has five datasets for each model, and is left in `folder` as estate.json."""
    estate = folder / "estate.json"
    generate = [program, "estate", "--models", str(models), "--seed", str(seed), "--out", str(estate)]
    subprocess.run(generate, check=True, stdout=subprocess.DEVNULL)
    with serving(program, estate) as server:
        yield server
