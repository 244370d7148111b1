"""Ridge-penalised regressions on tables, each fitted for many weightings of the patients at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from OncoDLLib.training.losses import cox_loss, gensheimer_loss, logistic_loss, risk_set_sums


@dataclass(frozen=True)
class Weightings:
    """The whole cohort; each training set of a cross-validation; and bootstrap resamples."""

    weights: np.ndarray  # (patients, fits)
    folds: slice
    resamples: slice

    @classmethod
    def of(cls, strata: np.ndarray, resamples: int, folds: int = 10) -> "Weightings":
        random, count = np.random.default_rng(0), len(strata)
        fold_of = np.argsort(np.lexsort((random.random(count), strata))) % folds
        resampled = random.multinomial(count, np.full(count, 1 / count), resamples).T
        weights = np.column_stack([np.ones(count), fold_of[:, None] != np.arange(folds), resampled])
        return cls(weights, slice(1, folds + 1), slice(folds + 1, None))

    def held_out(self, predictions: np.ndarray) -> np.ndarray:
        """Of (patients, fits), each patient's from the fold that left them out."""
        return predictions[:, self.folds][self.weights[:, self.folds] == 0]


def minimise(loss: Callable[..., Tensor], *starts: np.ndarray) -> list[np.ndarray]:
    parameters = [torch.tensor(start, requires_grad=True) for start in starts]
    optimiser = torch.optim.LBFGS(
        parameters, max_iter=400, history_size=20, line_search_fn="strong_wolfe", tolerance_change=1e-5
    )

    def step() -> Tensor:
        optimiser.zero_grad()
        (value := loss(*parameters)).backward()
        return value

    optimiser.step(step)
    return [one.detach().numpy() for one in parameters]


def fit_logistic(design: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, ridge: float) -> list[np.ndarray]:
    """Coefficients of (terms, fits), and intercepts."""
    x, y, w = map(torch.tensor, (design, is_positive.astype(float), weights))
    return minimise(
        lambda slopes, intercepts: logistic_loss(x @ slopes + intercepts, y, w) + ridge / 2 * slopes.square().sum(),
        np.zeros((design.shape[1], weights.shape[1])),
        np.zeros(weights.shape[1]),
    )


def intervals_lived(days: np.ndarray, has_event: np.ndarray, edges_days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As (patients, intervals): those that each came through, and the one in which they failed."""
    has_event, intervals = (has_event & (days <= edges_days[-1]))[:, None], np.arange(len(edges_days) - 1)
    failing = np.clip(np.searchsorted(edges_days, days) - 1, 0, None)[:, None]
    # A censored patient is credited with an interval for coming through half of it.
    survived = np.where(has_event, intervals < failing, days[:, None] >= (edges_days[:-1] + edges_days[1:]) / 2)
    return survived, has_event & (intervals == failing)


def fit_discrete_time(
    design: np.ndarray,
    days: np.ndarray,
    has_event: np.ndarray,
    weights: np.ndarray,
    edges_days: np.ndarray,
    early: int,
    ridge: float,
) -> list[np.ndarray]:
    """Coefficients for the first `early` intervals and for the rest, and each interval's baseline hazard."""
    survived, failed = intervals_lived(days, has_event, edges_days)
    has_event, failing = failed.sum(1) > 0, failed.argmax(1)
    x, w, came_through, events, last = map(torch.tensor, (design, weights, survived.astype(float), has_event, failing))
    rates = (np.bincount(failing, has_event, survived.shape[1]) + 0.5) / (survived.sum(0) + 1)
    start = torch.tensor(np.log(rates))[:, None]

    def loss(slopes: Tensor, changes: Tensor, shifts: Tensor) -> Tensor:
        baseline, first, later = (start + shifts).exp(), (x @ (slopes + changes)).exp(), (x @ (slopes - changes)).exp()
        through = first * (came_through[:, :early] @ baseline[:early]) + later * (
            came_through[:, early:] @ baseline[early:]
        )
        at_the_end = torch.where(last[:, None] < early, first, later) * baseline[last]
        penalty = ridge * (slopes.square().sum() + 8 * changes.square().sum()) + 0.1 * shifts.square().sum()
        return gensheimer_loss(through, at_the_end, events, w) + penalty / 2

    terms, fits = design.shape[1], weights.shape[1]
    slopes, changes, shifts = minimise(
        loss, np.zeros((terms, fits)), np.zeros((terms, fits)), np.zeros((len(rates), fits))
    )
    return [slopes + changes, slopes - changes, rates[:, None] * np.exp(shifts)]


def fit_cox(
    design: np.ndarray,
    days: np.ndarray,
    has_event: np.ndarray,
    weights: np.ndarray,
    edges_days: np.ndarray,
    early: int,
    ridge: float,
) -> list[np.ndarray]:
    """In the form of fit_discrete_time, with Breslow's baseline."""
    x, w, times, events = map(torch.tensor, (design, weights, days, has_event))
    (slopes,) = minimise(
        lambda slopes: cox_loss(x @ slopes, times, events, w) + ridge / 2 * slopes.square().sum(),
        np.zeros((design.shape[1], weights.shape[1])),
    )
    at_risk = risk_set_sums(torch.tensor(np.exp(design @ slopes) * weights), times).numpy()
    in_interval = (days > np.r_[-1, edges_days[1:-1]][:, None]) & (days <= edges_days[1:, None]) & has_event
    return [slopes, slopes, in_interval @ (weights / np.maximum(at_risk, 1e-12))]
