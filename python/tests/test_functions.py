"""The three functions, against the real binary."""

import datetime
import decimal
import html
import pickle
import subprocess
import sys
import tempfile
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import MODEL, TABLE, orders, write_catalog

from dataforge_agent import CheckFailed, DataforgeError, drift, performance, scan


def parquet(frame):
    path = f"-{uuid.uuid4().hex}.parquet"
    frame.to_parquet(path)
    return path


KINDS = {
    "pandas": lambda frame: frame,
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda frame: frame.astype({"country": "category"}),
    "polars": pl.from_pandas,
    "polars lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"country": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow reader": lambda frame: pa.Table.from_pandas(frame).to_reader(500),
}


def scored(seed, unit=1.0):
    frame = orders(seed, 8000, unit)

    def chance(amount):
        return 1 / (1 + np.exp(3 * np.log(np.minimum(amount, 5)) - 0.3 * (frame["items"] - 4)))

    frame["score"] = chance(frame["amount"])
    frame["churned"] = np.random.default_rng(seed + 100).random(len(frame)) < chance(frame["amount"] / unit)
    return frame


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_gives_the_verdict_of_its_parquet_file(kind):
    before, after = orders(1), orders(2, unit=100)
    after.loc[::50, "amount"] = np.nan
    report = drift(KINDS[kind](before), KINDS[kind](after))
    assert report.columns == drift(parquet(before), parquet(after)).columns
    assert [column.drifted for column in report.columns] == [True, False, False]
    assert report.column("amount").current.nulls == 80


def test_a_report_raises_with_its_reasons_and_is_false():
    report = drift(orders(1), orders(2, unit=100))
    assert not report
    with pytest.raises(CheckFailed, match="1 of 3 columns drifted\n- amount: ") as raised:
        report.raise_for_status()
    assert pickle.loads(pickle.dumps(raised.value)).report == report
    steady = drift(orders(1), orders(2))
    assert steady
    steady.raise_for_status()


def test_the_page_keeps_data_as_text_and_no_file_is_left_or_named(folder, monkeypatch):
    scratch = folder / "a & 'b' [1]"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    frames = [orders(seed).rename(columns={"country": '"><script>'}) for seed in (1, 2)]
    report = drift(*frames)
    assert "<script>" not in report.html
    assert html.unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.html
    assert report.raw["current"]["source"] == "pandas DataFrame"
    assert "frame-0" not in report.html
    assert list(scratch.iterdir()) == []


def test_a_named_index_is_a_column_and_a_filtered_one_is_not():
    frames = [orders(seed, 24 * 14 * 12) for seed in (1, 2)]
    for frame, start in zip(frames, ["2026-03-02", "2026-03-16"], strict=True):
        frame.index = pd.date_range(start, periods=len(frame), freq="5min", name="at")
    assert drift(*frames, time_column="at").column("at").kind == "temporal"
    filtered = orders(1).query("items > 2")
    assert [column.name for column in drift(filtered, filtered).columns] == ["amount", "items", "country"]


def test_pandas_columns_that_arrow_has_no_type_for_are_still_judged():
    def frame(word):
        count = 600
        return pd.DataFrame(
            {
                0: [1, word, None] * (count // 3),
                "bins": pd.cut(np.arange(count) % 10, 2),
                "month": pd.period_range("2026-01", periods=count, freq="M"),
                "price": [decimal.Decimal(n % 7) / 2 for n in range(count)],
                "huge": [2**70 + n % 2 for n in range(count)],
                "day": [datetime.date(2026, 1, 1)] * count,
            }
        )

    report = drift(frame("old"), frame("new"))
    assert [column.name for column in report.drifted] == ["0"]
    assert report.column("0").current.nulls == 200
    kinds = [report.column(name).kind for name in ("bins", "month", "price")]
    assert kinds == ["categorical", "temporal", "numeric"]


def test_a_large_frame_of_shared_objects_gives_the_verdict_of_its_plain_values():
    def frame(seed, word):
        random = np.random.default_rng(seed)
        choices = {
            "word": ["DE", word, "".join(["D", "E"]), None, np.nan],
            "many": [f"label {n}" for n in range(128)],
            "digits": ["1", "02", "3.5"],
            "price": [decimal.Decimal("0.5"), decimal.Decimal("1.5"), None],
            "nothing": [None],
        }
        columns = {name: random.choice(np.array(values, object), 40_000) for name, values in choices.items()}
        return pd.DataFrame(columns, dtype=object)

    before, after = frame(1, "FR"), frame(2, "NL")
    report = drift(before, after)
    assert report.columns == drift(pa.Table.from_pandas(before), pa.Table.from_pandas(after)).columns
    assert report.column("word").drifted


def test_pandas_works_without_pyarrow_and_nothing_is_imported_for_paths():
    orders(1).to_csv("orders.csv", index=False)
    code = """
import sys
sys.modules["pyarrow"] = None
import dataforge_agent
assert dataforge_agent.drift("orders.csv", "orders.csv")
assert not {"pandas", "polars", "numpy"} & set(sys.modules)
import pandas
frame = pandas.read_csv("orders.csv", keep_default_na=False)
report = dataforge_agent.drift(frame, frame.assign(amount=frame.amount * 100))
assert [column.name for column in report.drifted] == ["amount"]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: drift("missing.csv", orders(1)), "missing.csv"),
        (lambda: drift(orders(1), orders(2).head(0)), "too few rows"),
        (lambda: drift(orders(1), orders(2), time_column="--help"), "--help"),
        (lambda: drift(orders(1), orders(2), rule="strict"), "strict"),
        (lambda: drift(pd.concat([orders(1)] * 2, axis=1), orders(2)), "more than one column named 'amount'"),
        (lambda: performance(scored(1), scored(2), prediction="scor", label="churned"), "scor"),
        (lambda: scan("churm", catalog="catalog.json"), "did you mean `churn`"),
        (lambda: scan(references={"orders": orders(1)}, catalog="catalog.json"), "no source"),
    ],
)
def test_an_error_names_its_cause(call, cause, folder):
    write_catalog(folder / "catalog.json")
    with pytest.raises(DataforgeError, match=cause):
        call()


def test_what_is_no_data_or_no_model_is_refused():
    with pytest.raises(TypeError, match="reference is a list"):
        drift([1, 2], orders(1))
    with pytest.raises(ValueError, match="empty"):
        scan([])


def test_another_binary_can_be_chosen(monkeypatch):
    monkeypatch.setenv("DATAFORGE_BIN", "no-such-program")
    with pytest.raises(DataforgeError, match="DATAFORGE_BIN"):
        drift(orders(1), orders(2))
    monkeypatch.setenv("DATAFORGE_BIN", "false")
    with pytest.raises(DataforgeError, match="gave no dataforge report"):
        drift(orders(1), orders(2))


def test_performance_is_estimated_and_then_measured_from_joined_labels():
    broken = scored(2, unit=100)
    broken["id"] = range(len(broken))
    log, labels = broken.drop(columns="churned"), pl.from_pandas(broken[["id", "churned"]])
    early = performance(scored(1), log, prediction="score", label="churned", ignore="id")
    assert (early.status, early.basis, early.causes[0].column) == ("failing", "estimated", "amount")
    late = performance(scored(1), log, prediction="score", label="churned", labels=labels, on="id", segments="country")
    assert (late.basis, late.current.labelled_share, len(late.segments)) == ("measured", 1.0, 3)
    accuracy = ((broken.score >= 0.5) == broken.churned).mean()
    assert late.metric("accuracy").measured == pytest.approx(accuracy)


def test_rows_given_to_a_scan_meet_the_stored_baseline_and_change_nothing(folder):
    catalog = write_catalog(folder / "catalog.json")
    orders(1).to_parquet("orders.parquet")
    (folder / "dataforge.toml").write_text('[[dataset]]\nmatch = "*orders"\nsource = "orders.parquet"\n')
    assert scan(catalog=catalog).models[0].name == "Churn <b>risk</b>"

    trial = scan("churn", sources={"orders": orders(2, unit=100)}, catalog=catalog)
    assert (trial.status, trial.dry_run) == ("failing", True)
    assert (trial.findings[0].entity, trial.findings[0].affected_models) == (TABLE, [MODEL])
    assert "<b>risk" not in trial.html and "amount" in trial.html

    after = scan(catalog=catalog, now=datetime.datetime.now())
    assert (after.status, after.actions.resolved, after.findings) == ("ok", 0, [])
    assert after.at.tzinfo is not None


def test_a_model_that_could_not_be_checked_is_not_ok(folder):
    catalog = write_catalog(folder / "catalog.json")
    (folder / "dataforge.toml").write_text('[[dataset]]\nmatch = "*orders"\nsource = "gone.parquet"\n')
    report = scan(catalog=catalog)
    report.raise_for_status(allow_unknown=True)
    with pytest.raises(CheckFailed, match="not checked: distribution"):
        report.raise_for_status()
