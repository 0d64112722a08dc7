import json
import os
import time

import numpy as np
import pandas as pd
import pytest

TABLE = "urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.orders,PROD)"
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith(("DATAHUB_", "AGENT_", "DATAFORGE_STATE"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def orders(seed, rows=4000, unit=1.0):
    random = np.random.default_rng(seed)
    amount = random.lognormal(0, 0.6, rows)
    return pd.DataFrame(
        {
            "amount": amount * unit,
            "items": random.poisson(4, rows),
            "country": random.choice(["DE", "FR", "NA"], rows),
        }
    )


def write_catalog(path, hours_old=1):
    """One model, fed by one table."""
    feature = "urn:li:mlFeature:(orders,amount)"
    now = int(time.time() * 1000)
    aspects = [
        (TABLE, "datasetProperties", {"lastModified": {"time": now - hours_old * 3_600_000}}),
        (feature, "mlFeatureProperties", {"sources": [TABLE]}),
        (MODEL, "mlModelProperties", {"name": "Churn <b>risk</b>", "mlFeatures": [feature]}),
    ]
    crawl = {"lastObserved": now}
    records = [
        {"entityUrn": urn, "aspectName": name, "aspect": {"json": value}, "systemMetadata": crawl}
        for urn, name, value in aspects
    ]
    path.write_text(json.dumps(records))
    return path
