"""Validates the manual's config examples against `dataforge schema`, as an editor would.

Usage: check_schema.py DATAFORGE
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator

MISTAKES = [
    "freshness_sla_hour = 3",
    "freshness_sla_hours = 'six'",
    "[[dataset]]\nfreshnes = '6h'",
    "[[dataset]]\ninputs = []",
    "[[dataset]]\nprediction = 'score'",
    "[[dataset]]\nfreshness = { zone = 'UTC' }",
    "[[model]]\nsource = { command = 'export.py' }",
    "[[repo]]\nplatform = 'postgres'",
    "[[notify.route]]\nmin_severity = 'high'",
]


def main(dataforge: str) -> None:
    schema = json.loads(subprocess.check_output([dataforge, "schema"]))
    Draft7Validator.check_schema(schema)

    def errors(config: str) -> list[str]:
        # Editors give a TOML date to the schema as text.
        value = json.loads(json.dumps(tomllib.loads(config), default=str))
        return [error.message for error in Draft7Validator(schema).iter_errors(value)]

    manual = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    examples = re.findall(r"^```toml\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    faults = [f"refused: {error}" for example in examples for error in errors(example)]
    faults += [f"accepted: {mistake!r}" for mistake in MISTAKES if not errors(mistake)]
    if faults or not examples:
        sys.exit("\n".join(faults) or "the manual has no examples")
    print(f"The schema takes {len(examples)} examples and refuses {len(MISTAKES)} mistakes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
