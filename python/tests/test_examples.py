"""The examples, run as their users would."""

import json
import os
import subprocess
from pathlib import Path

import nbformat
import pytest
from conftest import orders, write_catalog
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
#: An interpreter that has Airflow and this package.
AIRFLOW_PYTHON = os.environ.get("DATAFORGE_TEST_AIRFLOW")


def test_the_notebook_runs_and_shows_three_reports():
    notebook = NotebookClient(nbformat.read(EXAMPLES / "notebook.ipynb", as_version=4)).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [output["data"]["text/html"] for output in outputs if "text/html" in output.get("data", {})]
    for page, command in zip(pages, ["drift", "performance", "scan"], strict=True):
        assert f"dataforge {command}" in page


@pytest.mark.skipif(not AIRFLOW_PYTHON, reason="needs DATAFORGE_TEST_AIRFLOW")
def test_airflow_retrains_only_on_sound_data_that_has_moved(folder):
    (folder / "dataforge.toml").touch()
    moved = orders(2)
    moved["items"] += moved["amount"].gt(0.8) * 3
    orders(1).to_parquet("trained.parquet")
    runs = []
    for name, rows, hours_old in [
        ("moved", moved, 1),
        ("steady", orders(2), 1),
        ("broken", orders(2, unit=100), 1),
        ("stale", moved, 100),
    ]:
        rows.to_parquet(f"{name}.parquet")
        catalog = write_catalog(folder / f"{name}.json", hours_old)
        files = {"trained_on": "trained.parquet", "new_rows": f"{name}.parquet", "config": "dataforge.toml"}
        runs.append({key: str(folder / file) for key, file in {**files, "catalog": catalog}.items()})
    code = """
import json, sys
from airflow.utils.db import initdb
initdb()
from airflow_retrain import retrain
runs = [retrain().test(run_conf=conf) for conf in json.loads(sys.argv[1])]
states = [{task.task_id: task.state for task in run.get_task_instances()} for run in runs]
json.dump(states, open("states.json", "w"))
"""
    (folder / "dags").mkdir()
    (folder / "dags/airflow_retrain.py").write_text((EXAMPLES / "airflow_retrain.py").read_text())
    paths = os.pathsep.join(filter(None, [str(folder / "dags"), os.environ.get("PYTHONPATH")]))
    settings = {"AIRFLOW_HOME": str(folder), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "PYTHONPATH": paths}
    subprocess.run([AIRFLOW_PYTHON, "-c", code, json.dumps(runs)], env={**os.environ, **settings}, check=True)
    states = json.loads((folder / "states.json").read_text())
    assert [[run[task] for task in ("inputs_are_sound", "data_has_moved", "train")] for run in states] == [
        ["success", "success", "success"],
        ["success", "success", "skipped"],
        ["success", "failed", "upstream_failed"],
        ["failed", "upstream_failed", "upstream_failed"],
    ]
