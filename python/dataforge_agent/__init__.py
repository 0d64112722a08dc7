"""dataforge from Python: drift, performance and scans, on data frames or on any source.

Each function runs the dataforge binary and returns its result. Nothing is judged in Python.
"""

from ._binary import find_binary
from ._commands import drift, performance, scan
from ._frames import Data
from .errors import CheckFailed, DataforgeError
from .reports import DriftReport, PerformanceReport, ScanReport

__all__ = [
    "CheckFailed",
    "Data",
    "DataforgeError",
    "DriftReport",
    "PerformanceReport",
    "ScanReport",
    "drift",
    "find_binary",
    "performance",
    "scan",
]
