"""The commands, as functions: each turns its arguments into flags."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, Union

from . import _binary
from ._frames import Data, staged
from .reports import DriftReport, PerformanceReport, ScanReport

File = Union[str, "os.PathLike[str]"]
#: One name, or several.
Names = Union[str, Sequence[str]]


def drift(
    reference: Data,
    current: Data,
    *,
    time_column: str | None = None,
    segments: Names = (),
    rule: Literal["default", "textbook"] | None = None,
    config: File | None = None,
) -> DriftReport:
    """Compares `current` with `reference`, column by column. It needs no catalog.

    With `time_column`, the reference's own swing from day to day raises no alarm. The columns in
    `segments` are always searched for a fault that is confined to one of their values.
    """
    flags = _flags(time_column=time_column, segment=segments, rule=rule, config=config)
    with staged({"reference": reference, "current": current}) as data:
        arguments = [*flags, "--", data.sources["reference"], data.sources["current"]]
        return DriftReport.of(_binary.run("drift", arguments, data.folder, data.labels))


def performance(
    reference: Data,
    current: Data,
    *,
    prediction: Names,
    label: str,
    labels: Data | None = None,
    on: str | None = None,
    time_column: str | None = None,
    segments: Names = (),
    classes: str | int | Sequence[str | int] = (),
    regression: bool = False,
    ignore: Names = (),
) -> PerformanceReport:
    """Measures a model on `current` where it has labels, and estimates its metrics where not.

    `reference` holds scored and labelled rows that the model was not trained on. `prediction` is a
    probability or a number, or a probability for each of `classes`. Labels that are not in `current`
    come from `labels`, joined by the column `on`. The columns in `ignore` are no features.
    """
    inputs = {"reference": reference, "current": current}
    if labels is not None:
        inputs["labels"] = labels
    with staged(inputs) as data:
        flags = _flags(
            prediction=prediction,
            label=label,
            labels=data.sources.get("labels"),
            on=on,
            time_column=time_column,
            segment=segments,
            regression=regression,
            ignore=ignore,
        )
        named_classes = [classes] if isinstance(classes, (str, int)) else classes
        flags += [f"--class={name}" for name in named_classes]
        arguments = [*flags, "--", data.sources["reference"], data.sources["current"]]
        return PerformanceReport.of(_binary.run("performance", arguments, data.folder, data.labels))


def scan(
    models: Names | None = None,
    *,
    sources: Mapping[str, Data] | None = None,
    references: Mapping[str, Data] | None = None,
    match: str | None = None,
    tag: str | None = None,
    platform: str | None = None,
    domain: str | None = None,
    alias: str | None = None,
    stage: str | None = None,
    fail_on: Literal["unknown", "warn", "critical", "never"] = "warn",
    dry_run: bool = False,
    config: File | None = None,
    state: File | None = None,
    catalog: File | Sequence[File] = (),
    now: datetime | str | None = None,
) -> ScanReport:
    """Checks `models` (names, groups or URNs; all by default) and brings their incidents into line.

    `sources` gives rows to judge in place of a dataset's or a model's own, by its name, and
    `references` the rows to compare them with. With either, nothing is written, as with `dry_run`.
    """
    if models is not None and len(models) == 0:
        raise ValueError("models is empty; leave it out to scan every model")
    flags = _flags(
        model=models,
        match=match,
        tag=tag,
        platform=platform,
        domain=domain,
        alias=alias,
        stage=stage,
        fail_on=fail_on,
        dry_run=dry_run,
        config=config,
        state=state,
        catalog=catalog,
        now=now.astimezone().isoformat() if isinstance(now, datetime) else now,
    )
    given = {
        f"the {role} of {name}": (role, name, rows)
        for role, mapping in (("source", sources), ("reference", references))
        for name, rows in (mapping or {}).items()
    }
    with staged({key: rows for key, (_, _, rows) in given.items()}) as data:
        for key, (role, name, _) in given.items():
            flags += [f"--{role}", name, data.sources[key]]
        return ScanReport.of(_binary.run("scan", flags, data.folder, data.labels))


def _flags(**options: object) -> list[str]:
    """`--name=value`, so that no value can pass for a flag. A list repeats its flag."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif value is not None and value is not False:
            values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            flags += [f"{flag}={os.fspath(one) if isinstance(one, os.PathLike) else one}" for one in values]
    return flags
