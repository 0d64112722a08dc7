"""An Airflow DAG that retrains a model only when the data behind it is sound.

Install `dataforge-agent` on the workers, and give them dataforge's settings: `DATAHUB_GMS_URL`,
`DATAHUB_GMS_TOKEN`, and the config and state of the `dataforge watch` that holds the baselines.
"""

from airflow.sdk import dag, task

import dataforge_agent

DEFAULTS = {
    "model": "churn",
    "trained_on": "s3://lake/churn/train.parquet",
    "new_rows": "s3://lake/churn/latest/",
    "config": "/etc/dataforge/dataforge.toml",
    # A DataHub metadata file, to try the DAG without a server.
    "catalog": "",
}


@dag(schedule="@weekly", params=DEFAULTS)
def retrain() -> None:
    @task
    def inputs_are_sound(params: dict[str, str]) -> None:
        """Fails if a table upstream of the model is failing, or if none could be checked."""
        report = dataforge_agent.scan(
            params["model"], dry_run=True, config=params["config"], catalog=params["catalog"] or ()
        )
        report.raise_for_status()

    @task.short_circuit
    def data_has_moved(params: dict[str, str]) -> bool:
        """Drift is the reason to retrain. A column that looks broken must not be learned from."""
        report = dataforge_agent.drift(params["trained_on"], params["new_rows"], config=params["config"])
        is_broken = any(column.diagnosis and column.diagnosis.is_breakage for column in report.drifted)
        if is_broken or not report.drifted:
            report.raise_for_status()
        return bool(report.drifted)

    @task
    def train(params: dict[str, str]) -> None:
        print(f"training {params['model']} on {params['new_rows']}")

    inputs_are_sound() >> data_has_moved() >> train()


retrain()
