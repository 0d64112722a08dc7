"""Typed results. Fields have the names of the command's JSON keys, and `raw` holds all of that JSON."""

import html
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal, Optional, TypeVar, Union, get_args, get_origin, get_type_hints

from ._binary import Output
from .errors import CheckFailed, DataforgeError

Status = Literal["ok", "failing", "unknown"]
R = TypeVar("R", bound="Report")

REASONS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Report:
    """What every result has. A notebook shows it as the HTML report."""

    status: Status
    #: The verdict in one line.
    summary: str
    #: The report as one page that loads nothing and runs nothing.
    html: str = field(compare=False)
    raw: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls: type[R], output: Output) -> R:
        try:
            report: R = _decode(cls, {**cls._keys(output), "html": output.html, "raw": output.result})
        except (KeyError, TypeError, ValueError) as error:
            raise DataforgeError(f"the binary is not of this package's release: its report lacks {error}") from error
        return report

    @classmethod
    def _keys(cls, output: Output) -> dict[str, Any]:
        return output.result

    @property
    def ok(self) -> bool:
        """False both when something is failing and when too little could be checked."""
        return self.status == "ok"

    def raise_for_status(self, *, allow_unknown: bool = False) -> None:
        """Raises `CheckFailed`, with the reasons, unless the result is ok."""
        __tracebackhide__ = True  # pytest then points at the caller.
        if not self.ok and not (allow_unknown and self.status == "unknown"):
            raise CheckFailed(str(self), self)

    def _reasons(self) -> list[str]:
        return []

    def __bool__(self) -> bool:
        """So that `assert report` does not pass whatever the result."""
        return self.ok

    def __str__(self) -> str:
        reasons = self._reasons()
        if len(reasons) > REASONS_SHOWN:
            reasons[REASONS_SHOWN:] = [f"and {len(reasons) - REASONS_SHOWN} more"]
        return "\n- ".join([self.summary, *reasons])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.status}: {self.summary}>"

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's do not reach each other.
        style = "width: 100%; height: 640px; border: 0; resize: vertical"
        return f'<iframe sandbox title="dataforge report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass(frozen=True)
class Counts:
    rows: int
    nulls: int


@dataclass(frozen=True)
class Segment:
    """The rows in which `column` has `value`."""

    column: str
    value: Optional[str]


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    is_breakage: bool
    looks_like: str
    next_step: str


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    drifted: bool
    #: What moved, the most telling first.
    reasons: list[str]
    diagnosis: Optional[Diagnosis]
    segments: list[Segment]
    #: Why it was not judged.
    skipped: Optional[str]
    psi: Optional[float]
    ks_statistic: Optional[float]
    ks_p_value: Optional[float]
    reference: Counts
    current: Counts


@dataclass(frozen=True, repr=False)
class DriftReport(Report):
    #: The reference's columns in order, then those that only the current data has.
    columns: list[Column]

    @property
    def drifted(self) -> list[Column]:
        return [column for column in self.columns if column.drifted]

    def column(self, name: str) -> Column:
        return {column.name: column for column in self.columns}[name]

    def _reasons(self) -> list[str]:
        return [f"{column.name}: {'; '.join(column.reasons)}" for column in self.drifted]


@dataclass(frozen=True)
class Metric:
    name: str
    reference: float
    #: Without labels, between `low` and `high`.
    estimated: Optional[float]
    low: Optional[float]
    high: Optional[float]
    #: On the rows that have a label.
    measured: Optional[float]
    #: The same, corrected where one class's labels arrive first.
    adjusted: Optional[float]


@dataclass(frozen=True)
class Cause:
    column: str
    description: str
    #: False if its values are true, and only the mix of rows has moved.
    is_broken: bool
    #: Its part in the loss of the first metric.
    cost: float


@dataclass(frozen=True)
class Rows:
    rows: int
    labelled: int
    labelled_share: float


@dataclass(frozen=True)
class Period(Rows):
    start: datetime
    measured: dict[str, float]


@dataclass(frozen=True)
class MeasuredSegment(Rows):
    column: str
    value: Optional[str]
    measured: dict[str, float]
    reference: Optional[dict[str, float]]


@dataclass(frozen=True, repr=False)
class PerformanceReport(Report):
    task: str
    #: Which kind of figure the status rests on.
    basis: Optional[Literal["measured", "estimated"]]
    metrics: list[Metric]
    #: Worst first.
    causes: list[Cause]
    reference: Rows
    current: Rows
    periods: list[Period]
    segments: list[MeasuredSegment]
    notes: list[str]

    def metric(self, name: str) -> Metric:
        """Such as `roc_auc` or `mae`."""
        return {metric.name: metric for metric in self.metrics}[name]

    def _reasons(self) -> list[str]:
        return [f"{cause.column}: {cause.description}" for cause in self.causes]


@dataclass(frozen=True)
class Tally:
    ran: int
    total: int


@dataclass(frozen=True)
class Model:
    urn: str
    name: str
    status: Status
    checks: Tally
    inputs: list[str]


@dataclass(frozen=True)
class Finding:
    check: str
    entity: str
    severity: Literal["info", "warn", "critical"]
    title: str
    next_step: str
    since: datetime
    evidence: dict[str, Any] = field(repr=False)
    affected_models: list[str]
    #: What it costs each model that it hurts, in words.
    costs: list[str]
    #: The entity whose fault explains this one.
    caused_by: Optional[str]
    incident: Optional[str]
    silenced: bool


@dataclass(frozen=True)
class Unknown:
    """A check that could not run."""

    check: str
    entity: str
    reason: str
    remedy: str


@dataclass(frozen=True)
class Actions:
    raised: int
    updated: int
    resolved: int


@dataclass(frozen=True, repr=False)
class ScanReport(Report):
    """`failing` if `fail_on` is reached; otherwise `unknown` if any model is."""

    at: datetime
    dry_run: bool
    models: list[Model]
    #: Worst first, causes before symptoms.
    findings: list[Finding]
    unknown: list[Unknown]
    actions: Actions

    @classmethod
    def _keys(cls, output: Output) -> dict[str, Any]:
        is_unknown = any(model["status"] == "unknown" for model in output.result["models"])
        return {**output.result, "status": "failing" if output.is_failing else "unknown" if is_unknown else "ok"}

    def _reasons(self) -> list[str]:
        findings = [f"{finding.severity}: {finding.title}" for finding in self.findings]
        return findings + [f"not checked: {gap.check} of {gap.entity}: {gap.reason}" for gap in self.unknown]


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {member.name: hints[member.name] for member in fields(kind)}


def _decode(kind: Any, value: Any) -> Any:
    """Builds a value of the annotated type from JSON. Keys that it has no field for are left out."""
    if value is None:
        return None
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _decode(hint, value[name]) for name, hint in _field_types(kind).items()})
    if kind is datetime:
        # Before Python 3.11, `fromisoformat` takes neither a Z nor every length of fraction.
        whole, _, fraction = value.removesuffix("Z").partition(".")
        return datetime.fromisoformat(f"{whole}.{fraction:0<6.6}+00:00")
    if get_origin(kind) is list:
        return [_decode(get_args(kind)[0], item) for item in value]
    if get_origin(kind) is Union:
        return _decode(get_args(kind)[0], value)
    return value
