"""The two ways in which a call ends badly."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reports import Report


class DataforgeError(Exception):
    """dataforge could not do the job. The message gives the cause."""


class CheckFailed(AssertionError):
    """dataforge did the job, and the result is not ok. Raised by `raise_for_status`."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report
