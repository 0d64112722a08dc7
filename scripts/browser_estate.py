"""The catalog, checkout and data files of browser_live_test.py."""

import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import history
import workload
from harness import Aspect, schema_of

ML, ANN, JOANNA = "urn:li:corpGroup:ml", "urn:li:corpuser:ann", "urn:li:corpuser:joanna"
OWNERS = {"pricing": ML, "routing": ANN, "fraud": JOANNA, "demand": JOANNA}
#: With so many tables in a row, a graph is wider than either screen.
DEPTH = 6
TWINS = [f"{region}_warehouse.analytics.customer_lifetime_orders_daily" for region in ("emea", "apac")]
DOCUMENTED, CORRECTED = "shop.refunds", ["shop.customers", "shop.stores"]
COLUMNS = ["id", "total", "city"]
DRIFTED = [f"feature_{number}" for number in range(0, 22, 2)]
LONG_LABELS = [f"enterprise annual subscription with premium support, {region}" for region in ("north", "south")]
STAMP = {"time": 0, "actor": ANN}


def table(name: str) -> str:
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,{name},PROD)"


def model(name: str) -> str:
    return f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,{name},PROD)"


def described_by_a_person(text: str) -> object:
    """An `editableSchemaMetadata`."""
    return {"editableSchemaFieldInfo": [{"fieldPath": "city", "description": text}]}


def dataset(name: str, parents: list[str]) -> Iterator[Aspect]:
    written = {"time": int(time.time() * 1000)}
    upstreams = [{"dataset": table(parent), "type": "TRANSFORMED", "auditStamp": STAMP} for parent in parents]
    yield schema_of(table(name), COLUMNS)
    yield table(name), "datasetProperties", {"description": "Each row has a `total`.", "lastModified": written}
    yield table(name), "upstreamLineage", {"upstreams": upstreams}


def aspects() -> Iterator[Aspect]:
    """Each model reads its own chain of tables, from NAME.step0 up to the twins."""
    yield from history.ASPECTS
    yield ML, "corpGroupInfo", {"displayName": "Applied Science", "admins": [], "members": [], "groups": []}
    yield ANN, "corpUserInfo", {"active": True, "displayName": "Ann Lee"}
    yield JOANNA, "corpUserInfo", {"active": True, "displayName": "Joanna Smith"}
    for name, owner in OWNERS.items():
        feature, steps = f"urn:li:mlFeature:({name},total)", [f"{name}.step{step}" for step in range(DEPTH)]
        yield model(name), "mlModelProperties", {"name": name, "mlFeatures": [feature]}
        yield model(name), "ownership", {"owners": [{"owner": owner, "type": "TECHNICAL_OWNER"}]}
        yield feature, "mlFeatureProperties", {"sources": [table(steps[0])]}
        for step, parents in zip(steps, [*([parent] for parent in steps[1:]), TWINS], strict=True):
            yield from dataset(step, parents)
    for name in (*TWINS, DOCUMENTED, *CORRECTED):
        yield from dataset(name, [])
    for name in CORRECTED:
        yield table(name), "editableSchemaMetadata", described_by_a_person("A town")


def write_migration(folder: Path) -> None:
    """A commit that describes a column of each corrected table anew."""
    workload.write(
        folder / "V1__describe.sql",
        "".join(
            f"CREATE TABLE {name} ({', '.join(f'{column} TEXT' for column in COLUMNS)});\n"
            f"COMMENT ON COLUMN {name}.city IS 'The city of the billing address';\n"
            for name in CORRECTED
        ),
    )
    git = ["git", "-C", str(folder), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "--initial-branch", "main"], ["add", "*.sql"], ["commit", "--message", "Describe cities"]):
        subprocess.run([*git, *step], check=True, capture_output=True)


def write_samples(folder: Path) -> None:
    """Eleven of thirty columns drift, and the last has long labels that differ only at their ends."""
    numbers = [f"feature_{number}" for number in range(29)]
    for side, shift in (("reference", 0), ("current", 2)):
        chance, lines = random.Random(side), [",".join([*numbers, "plan"])]
        for _ in range(2000):
            cells = [f"{chance.gauss(10 + shift * (name in DRIFTED), 1):.3f}" for name in numbers]
            lines.append(",".join([*cells, f'"{chance.choice(LONG_LABELS)}"']))
        workload.write(folder / f"{side}.csv", "\n".join(lines) + "\n")
