"""Hands data frames to the binary, as files in a private folder that lasts for one call.

No data frame library is imported unless the caller's data needs it.
"""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Union

from .errors import DataforgeError

# The binary reads one batch at a time, and is quickest with one that fits the processor's cache.
BATCH_ROWS = 16_384
# Linux caches a file in larger pieces if it comes in large writes, which saves a third of their cost.
WRITE_BYTES = 1 << 20


class Frame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


class ArrowStream(Protocol):
    """Anything with Arrow's stream interface, such as a record batch reader or a DuckDB result."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


#: A data frame, or a source as the command line takes it: a file, folder, glob or URL.
Data = Union[str, "os.PathLike[str]", Frame, ArrowStream]


@dataclass(frozen=True)
class Staged:
    folder: Path
    #: What to pass to the binary, for each key that was given.
    sources: dict[str, str]
    #: What to call each temporary file in a report.
    labels: dict[str, str]


@contextmanager
def staged(inputs: Mapping[str, Data]) -> Iterator[Staged]:
    """Writes out each input that is a frame. Its key names it in errors."""
    with TemporaryDirectory(prefix="dataforge-") as name:
        folder = Path(name).absolute()
        sources = {key: os.fspath(data) for key, data in inputs.items() if isinstance(data, (str, os.PathLike))}
        frames = {key: data for key, data in inputs.items() if key not in sources}
        with ThreadPoolExecutor() as pool:
            # The libraries release the interpreter's lock while they write.
            writes = {
                key: pool.submit(_write, key, frame, folder / f"frame-{number}")
                for number, (key, frame) in enumerate(frames.items())
            }
        paths = {key: str(write.result()) for key, write in writes.items()}
        labels = {paths[key]: _describe(frame) for key, frame in frames.items()}
        yield Staged(folder, {**sources, **paths}, labels)


def _describe(frame: Any) -> str:
    kind = type(frame)
    words = f"{kind.__module__.split('.')[0]} {kind.__name__}"
    # It goes into JSON and HTML as it is.
    return words if words.replace(" ", "").isidentifier() else "data frame"


def _is(data: object, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(data, getattr(sys.modules[library], kind))


def _write(key: str, frame: Any, stem: Path) -> Path:
    if _is(frame, "pandas", "DataFrame"):
        write = _write_pandas
    elif _is(frame, "polars", "DataFrame") or _is(frame, "polars", "LazyFrame"):
        write = _write_polars
    elif hasattr(frame, "__arrow_c_stream__"):
        write = _write_arrow
    else:
        raise TypeError(f"{key} is a {type(frame).__name__}; give a pandas, Polars or Arrow table, a path or a URL")
    try:
        return write(frame, stem)
    except Exception as error:
        raise DataforgeError(f"cannot read {key}, a {_describe(frame)}: {error}") from error


def _write_polars(frame: Any, stem: Path) -> Path:
    path = stem.with_suffix(".arrow")
    frame.lazy().sink_ipc(path, compression="uncompressed")
    return path


def _write_arrow(frame: Any, stem: Path) -> Path:
    import pyarrow

    path = stem.with_suffix(".arrow")
    reader = pyarrow.RecordBatchReader.from_stream(frame)
    # Unlike Arrow's file format, its stream format lets each batch have its own dictionary.
    file = pyarrow.output_stream(str(path), buffer_size=WRITE_BYTES)
    with file, pyarrow.ipc.new_stream(file, reader.schema) as writer:
        for batch in reader:
            writer.write_table(pyarrow.Table.from_batches([batch]), max_chunksize=BATCH_ROWS)
    return path


def _write_pandas(frame: Any, stem: Path) -> Path:
    columns = _pandas_columns(frame)
    if find_spec("pyarrow") is None:
        path = stem.with_suffix(".csv")
        table = sys.modules["pandas"].DataFrame({name: values.array for name, values in columns.items()})
        table.to_csv(path, index=False)
        return path
    import pyarrow

    return _write_arrow(pyarrow.table({name: _packed_column(values) for name, values in columns.items()}), stem)


def _pandas_columns(frame: Any) -> dict[str, Any]:
    """A named index, such as a time, is a column. One with no name only numbers the rows."""
    columns = [(str(name), values) for name, values in frame.items()]
    repeated = [name for name, count in Counter(name for name, _ in columns).items() if count > 1]
    if repeated:
        raise ValueError(f"it has more than one column named {repeated[0]!r}")
    named = dict(columns)
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in named:
            named[str(name)] = frame.index.get_level_values(level).to_series()
    return named


def _packed_column(values: Any) -> Any:
    """pandas' readers let equal strings share an object, so each is converted and written only once."""
    import numpy
    import pyarrow

    if not (values.dtype == object or getattr(values.dtype, "storage", None) == "python") or len(values) < BATCH_ROWS:
        return _arrow_column(values)
    # Hashing the objects' addresses is ten times quicker than reading their text.
    addresses = pyarrow.array(numpy.frombuffer(numpy.ascontiguousarray(values), numpy.uintp))
    if len(addresses[:BATCH_ROWS].unique()) > BATCH_ROWS // 4:
        return _arrow_column(values)
    coded = addresses.dictionary_encode()
    codes, rows = coded.indices.to_numpy(), numpy.empty(len(coded.dictionary), numpy.intp)
    rows[codes] = numpy.arange(len(codes))
    distinct = _arrow_column(values.iloc[rows])
    if distinct.type != pyarrow.string() or isinstance(distinct, pyarrow.ChunkedArray):
        return distinct.take(codes)
    return pyarrow.DictionaryArray.from_arrays(codes.astype(numpy.min_scalar_type(-len(rows))), distinct, safe=False)


def _arrow_column(values: Any) -> Any:
    import pyarrow

    # pandas gives its periods and intervals extension types, which would pass for numbers and structs.
    if isinstance(values.dtype, sys.modules["pandas"].PeriodDtype):
        values = values.dt.to_timestamp()
    try:
        # NaN is missing to the binary as it stands, so plain floats need no copy and no mask.
        is_plain_float = values.dtype in ("float32", "float64")
        column = pyarrow.array(values.to_numpy() if is_plain_float else values, from_pandas=not is_plain_float)
        if not isinstance(getattr(column.type, "value_type", column.type), pyarrow.ExtensionType):
            return column
    except (pyarrow.ArrowException, OverflowError, TypeError):
        pass
    # Arrow has no type for it, as when numbers and words are mixed, so its values are labels.
    return pyarrow.array([str(value) for value in values], pyarrow.string(), mask=values.isna().to_numpy())
