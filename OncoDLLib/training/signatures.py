"""Choosing a few radiomic features and their logistic regression. Every choice is made inside the training folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import optuna
from scipy import stats
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.recipe import Recipe

_MOST_FEATURES, _LEAST_IN_A_GROUP, _LEAST_P = 12, 3, 0.05
_INVERSE_PENALTIES = (1e-3, 1e2)


@dataclass(frozen=True)
class FeatureTable:
    values: np.ndarray  # (patients, features)
    second: np.ndarray  # the same from another delineation; NaN without one
    tesla: np.ndarray
    is_positive: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> FeatureTable:
        return FeatureTable(self.values[rows], self.second[rows], self.tesla[rows], self.is_positive[rows])

    def stable(self, least_icc: float, most_correlation: float) -> np.ndarray:
        """The columns that agree across delineations, ignore the field strength, and do not repeat another."""
        kept = self.values.std(0) > 1e-9 * np.abs(self.values).mean(0)
        if (paired := np.isfinite(self.second).any(1)).sum() >= _LEAST_IN_A_GROUP:
            kept &= icc(self.values[paired], self.second[paired]) > least_icc
        groups = [self.values[self.tesla == one] for one in np.unique(self.tesla)]
        if len(groups := sorted((one for one in groups if len(one) >= _LEAST_IN_A_GROUP), key=len)) > 1:
            kept &= stats.mannwhitneyu(*groups[-2:], method="asymptotic").pvalue >= _LEAST_P
        if not kept.any():
            raise OncoDLError("No radiomic feature is stable across delineations. Try --set least_icc=0.5.")
        columns = np.flatnonzero(kept)
        alike = np.abs(np.atleast_2d(np.corrcoef(self.values[:, columns].T))) - np.eye(len(columns))
        too_alike, is_left = alike > most_correlation, np.ones(len(columns), bool)
        twins, likeness = too_alike.sum(1), alike.sum(1)
        while (twins[is_left] > 0).any():
            is_left[worst := np.where(is_left & (twins > 0), likeness, -1).argmax()] = False
            twins, likeness = twins - too_alike[worst], likeness - alike[worst]
        return columns[is_left]

    def ranked(self, recipe: Recipe) -> tuple[np.ndarray, StandardScaler]:
        """The stable columns, the last to be eliminated first; and their scaling."""
        columns = self.stable(recipe.least_icc, recipe.most_correlation)
        if len(columns) > 1:
            scaled = StandardScaler().fit_transform(self.values[:, columns])
            order = RFE(_regression(1), n_features_to_select=1).fit(scaled, self.is_positive).ranking_.argsort()
            columns = columns[order[:_MOST_FEATURES]]
        return columns, StandardScaler().fit(self.values[:, columns])


def icc(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column: two-way, absolute agreement, single measure (ICC(A,1) of McGraw and Wong 1996)."""
    count, between = len(first), (first + second).var(0, ddof=1) / 2
    error, raters = (first - second).var(0, ddof=1) / 2, len(first) * (first - second).mean(0) ** 2 / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return (between - error) / (between + error + 2 * (raters - error) / count)


def tuned_signature(
    table: FeatureTable,
    held_out: Sequence[np.ndarray],
    recipe: Recipe,
    count: int,
    seed: int,
    report: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, their coefficients, and each patient's score from the fold that left them out.

    With a count of 0, the number of features is tuned too.
    """
    folds = []
    for rows in held_out:
        columns, scaler = table[~rows].ranked(recipe)
        folds.append((rows, scaler.transform(table.values[:, columns])))

    @cache
    def scored(features: int, log_c: float) -> tuple[np.ndarray, float]:
        scores, logits = np.zeros((2, len(table.values)))
        for rows, scaled in folds:
            model = _regression(10**log_c).fit(scaled[~rows, :features], table.is_positive[~rows])
            scores[rows] = scaled[rows, :features] @ model.coef_[0]
            logits[rows] = scores[rows] + model.intercept_[0]
        return scores, log_loss(table.is_positive, 1 / (1 + np.exp(-logits.clip(-30, 30))))

    def loss(trial: optuna.Trial) -> float:
        report(trial.number / recipe.trials)
        features = trial.suggest_int("features", count or 1, count or _MOST_FEATURES)
        return scored(features, trial.suggest_float("log_c", *np.log10(_INVERSE_PENALTIES), step=0.125))[1]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(loss, recipe.trials)
    report(1)
    features, log_c = study.best_params["features"], study.best_params["log_c"]
    columns, scaler = table.ranked(recipe)
    model = _regression(10**log_c).fit(scaler.transform(table.values[:, columns])[:, :features], table.is_positive)
    return columns[:features], model.coef_[0], scored(features, log_c)[0]


def _regression(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, solver="liblinear", intercept_scaling=10, random_state=0)
