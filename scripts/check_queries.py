"""Validates the GraphQL in queries/ and docs/ against real DataHub schemas.

Usage: check_queries.py INTROSPECTION.json...

Each file is an introspection result, `{"__schema": ...}`. Needs graphql-core.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from graphql import (
    GraphQLEnumType,
    GraphQLSchema,
    build_client_schema,
    build_schema,
    parse,
    validate,
)

ROOT = Path(__file__).resolve().parent.parent
TRIMMED = ROOT / "queries" / "schema.graphql"


def documents() -> Iterator[tuple[Path, str]]:
    for path in sorted((ROOT / "queries").glob("*.graphql")):
        if path != TRIMMED:
            yield path, path.read_text()
    for path in sorted((ROOT / "docs").glob("*.md")):
        for block in re.findall(r"```graphql\n(.*?)```", path.read_text(), re.DOTALL):
            yield path, block


def differences(real: GraphQLSchema) -> Iterator[str]:
    """Input objects travel as variables, so no operation shows whether their fields exist."""
    for name, ours in build_schema(TRIMMED.read_text()).type_map.items():
        theirs = real.type_map.get(name)
        if name.startswith("__"):
            continue
        if theirs is None:
            yield f"there is no type {name}"
        elif isinstance(ours, GraphQLEnumType) and isinstance(theirs, GraphQLEnumType):
            yield from (f"{name} has no {value}" for value in ours.values.keys() - theirs.values.keys())
        for field_name, field in getattr(ours, "fields", {}).items():
            their_field = getattr(theirs, "fields", {}).get(field_name)
            if their_field is None or str(their_field.type) != str(field.type):
                yield f"{name}.{field_name} is not a {field.type}"


def undescribed_policies() -> Iterator[str]:
    """DataHub refuses a policy without a description, which its schema allows."""
    for source, text in documents():
        for policy in text.split("createPolicy(")[1:]:
            if "description:" not in policy:
                yield f"{source.name}: a policy has no description"


def main(paths: list[str]) -> int:
    problems = list(undescribed_policies())
    for path in paths:
        real = build_client_schema(json.loads(Path(path).read_text()), assume_valid=True)
        problems += [f"{path}: {TRIMMED.name}: {problem}" for problem in differences(real)]
        for source, text in documents():
            problems += [f"{path}: {source.name}: {error.message}" for error in validate(real, parse(text))]
    print(*problems, f"{len(list(documents()))} documents, {len(paths)} schemas, {len(problems)} problems", sep="\n")
    return int(bool(problems) or not paths)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
