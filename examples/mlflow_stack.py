"""Builds a small ML stack on this machine, with a fault in it, for docs/tutorial.md.

It trains a churn model on a Delta table, registers it in MLflow, and logs 40 days of its predictions.
For the last three days, the model has been given `monthly_spend` in cents. DataHub's own connectors
then describe the stack in two metadata files.

    pip install "acryl-datahub[mlflow,delta-lake]" pandas scikit-learn
    python mlflow_stack.py FOLDER
"""

import os
import sys
from pathlib import Path

# Nothing here needs a network. These are read on import.
os.environ.update(DATAHUB_TELEMETRY_ENABLED="false", MLFLOW_DISABLE_TELEMETRY="true")

import mlflow
import numpy as np
import pandas as pd
from datahub.ingestion.run.pipeline import Pipeline
from deltalake import write_deltalake
from sklearn.linear_model import LogisticRegression

FEATURES = ["tenure_months", "monthly_spend", "support_tickets", "days_inactive"]
ROWS_A_DAY = 1000
DAYS_SERVED = 40
DAYS_BROKEN = 3
DAYS_UNTIL_LABEL = 7


def customers(days: int) -> pd.DataFrame:
    """A row for each customer who was looked at in the last `days`, and whether they then left."""
    random = np.random.default_rng(0)
    count = days * ROWS_A_DAY
    rows = pd.DataFrame(
        {
            "customer_id": np.arange(count),
            "event_at": pd.date_range(
                end=pd.Timestamp.now("UTC"), periods=count, freq=pd.Timedelta(days=1) / ROWS_A_DAY
            ),
            "tenure_months": random.gamma(2, 12, count).round(),
            "monthly_spend": random.lognormal(3.5, 0.5, count).round(2),
            "support_tickets": random.poisson(1.2, count),
            "days_inactive": random.exponential(8, count).round(),
        }
    )
    rows["event_at"] = rows["event_at"].dt.floor("s").dt.as_unit("us")
    risk = rows[FEATURES].to_numpy() @ [-0.06, 0.01, 0.6, 0.1] - 1.6
    rows["churned"] = (random.random(count) < 1 / (1 + np.exp(-risk))).astype("int64")
    return rows


def train(rows: pd.DataFrame, tracking_uri: str) -> LogisticRegression:
    mlflow.set_tracking_uri(tracking_uri)
    with mlflow.start_run():
        mlflow.log_input(mlflow.data.from_pandas(rows, name="churn_training", targets="churned"), context="training")
        model = LogisticRegression(max_iter=1000).fit(rows[FEATURES], rows["churned"])
        mlflow.sklearn.log_model(model, "model", registered_model_name="churn", pip_requirements=["scikit-learn"])
    return model


def serve(model: LogisticRegression, rows: pd.DataFrame) -> pd.DataFrame:
    """The model's log. The newest rows have the fault, and no labels yet."""
    log = rows.copy()
    age = pd.Timestamp.now("UTC") - log["event_at"]
    log.loc[age < pd.Timedelta(days=DAYS_BROKEN), "monthly_spend"] *= 100
    log["score"] = model.predict_proba(log[FEATURES])[:, 1]
    log["churned"] = log["churned"].astype("Int64").where(age > pd.Timedelta(days=DAYS_UNTIL_LABEL))
    return log


def ingest(source: str, config: dict[str, str], file: str) -> None:
    """What `datahub ingest` does with a recipe that has a file as its sink."""
    recipe = {"source": {"type": source, "config": config}, "sink": {"type": "file", "config": {"filename": file}}}
    pipeline = Pipeline.create(recipe)
    pipeline.run()
    pipeline.raise_from_status()


def main() -> None:
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir()
    os.chdir(folder)
    tracking_uri = (folder / "mlruns").as_uri()

    rows = customers(days=DAYS_SERVED + 20)
    past, served = rows[: -DAYS_SERVED * ROWS_A_DAY], rows[-DAYS_SERVED * ROWS_A_DAY :]
    log = serve(train(past, tracking_uri), served)
    write_deltalake("lake/customer_features", log[["customer_id", "event_at", *FEATURES]].reset_index(drop=True))
    write_deltalake("lake/churn_predictions", log.reset_index(drop=True))

    ingest("mlflow", {"tracking_uri": tracking_uri}, "mlflow.json")
    ingest("delta-lake", {"base_path": str(folder / "lake")}, "delta.json")


if __name__ == "__main__":
    main()
