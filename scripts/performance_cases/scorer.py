"""The models whose performance is estimated, and their true metrics."""

from typing import Any

import numpy as np
import pandas as pd
from questions import LABEL, Question
from sklearn import ensemble, linear_model, metrics, neural_network
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Metrics = dict[str, float]
# Each model's classifier, regressor and settings.
MODELS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "forest": (
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        {"n_estimators": 40, "min_samples_leaf": 5, "max_features": 0.3},
    ),
    "net": (
        neural_network.MLPClassifier,
        neural_network.MLPRegressor,
        {"hidden_layer_sizes": (24, 12), "max_iter": 40, "alpha": 0.05, "learning_rate_init": 0.003},
    ),
    "boosting": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {"max_iter": 60, "max_depth": 5},
    ),
    "linear": (linear_model.LogisticRegression, linear_model.Ridge, {"max_iter": 500}),
}


class Scorer:
    """A fitted model. It takes nulls as the mean and ignores labels that it has not seen."""

    def __init__(self, question: Question, model: str, training: pd.DataFrame) -> None:
        self.task, self.features = question.task, question.features.split()
        classifier, regressor, settings = MODELS[model]
        if self.task == "regression":
            learner = TransformedTargetRegressor(regressor(random_state=0, **settings), transformer=StandardScaler())
        else:
            learner = classifier(random_state=0, **settings)
        numbers = [name for name in self.features if training[name].dtype.kind == "f"]
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
            remainder=OneHotEncoder(handle_unknown="ignore", max_categories=30, sparse_output=False),
        )
        self.pipeline = make_pipeline(encoder, learner).fit(training[self.features], training[LABEL])

    def scores(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """The columns that the model's log gets."""
        if self.task == "regression":
            return {"score": self.pipeline.predict(rows[self.features])}
        chances = self.pipeline.predict_proba(rows[self.features])
        if self.task == "binary":
            return {"score": chances[:, 1]}
        return {f"score_{code}": column for code, column in enumerate(chances.T)}

    def metrics(self, rows: pd.DataFrame) -> Metrics:
        labels, scores = rows[LABEL], np.column_stack(list(self.scores(rows).values()))
        if self.task == "regression":
            return {
                "mae": metrics.mean_absolute_error(labels, scores),
                "rmse": metrics.root_mean_squared_error(labels, scores),
            }
        is_binary = self.task == "binary"
        predicted = scores[:, 0] >= 0.5 if is_binary else scores.argmax(axis=1)
        return {
            "roc_auc": metrics.roc_auc_score(labels, scores.squeeze(), multi_class="ovr"),
            "accuracy": metrics.accuracy_score(labels, predicted),
            "f1": metrics.f1_score(labels, predicted, average="binary" if is_binary else "macro"),
        }


def loss(before: Metrics, after: Metrics) -> float:
    """The fall in AUC, or a fifth of the relative rise in MAE, so that 0.02 is the alarm for both."""
    if "mae" in before:
        return (after["mae"] / before["mae"] - 1) / 5
    return before["roc_auc"] - after["roc_auc"]
