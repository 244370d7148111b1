"""Rank and survival statistics, in numpy alone: importing scipy.stats takes half a second."""

import math
from collections.abc import Callable

import numpy as np


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties averaged."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places]


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else np.nan


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    return pearson(ranks(first), ranks(second))


def auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """The area under the ROC curve; NaN without both kinds."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    return (
        float((ranks(scores)[is_positive].mean() - (positives + 1) / 2) / negatives)
        if positives and negatives
        else np.nan
    )


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rate, from the highest threshold down."""
    places = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.r_[0, np.cumsum(np.bincount(places, kind))] / kind.sum() for kind in (~is_positive, is_positive))
    return false, true


def bootstrap_interval(statistic: Callable[..., float], *columns: np.ndarray, draws: int = 1000) -> tuple[float, float]:
    """The 95 % percentile interval over seeded resamples of the rows."""
    rows = np.random.default_rng(0).integers(0, len(columns[0]), (draws, len(columns[0])))
    low, high = np.nanpercentile([statistic(*(column[chosen] for column in columns)) for chosen in rows], [2.5, 97.5])
    return float(low), float(high)


def concordance(days: np.ndarray, has_event: np.ndarray, risks: np.ndarray) -> float:
    """Harrell's C: of the pairs whose order is known despite censoring, the share that the risks put in that order."""
    failed_days, failed_risks = days[has_event, None], risks[has_event, None]
    comparable = (days > failed_days) | ((days == failed_days) & ~has_event)
    right, tied = (np.count_nonzero(comparable & one) for one in (failed_risks > risks, failed_risks == risks))
    return (right + tied / 2) / total if (total := np.count_nonzero(comparable)) else np.nan


def kaplan_meier(days: np.ndarray, has_event: np.ndarray, at_days: np.ndarray) -> np.ndarray:
    times, places, counts = np.unique(days, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(counts[::-1])[::-1]
    survival = np.r_[1, np.cumprod(1 - np.bincount(places, has_event) / at_risk)]
    return survival[np.searchsorted(times, at_days, "right")]


def log_rank_p(days: np.ndarray, has_event: np.ndarray, is_in_group: np.ndarray) -> float:
    places = np.unique(days, return_inverse=True)[1]
    at_risk, in_group = (np.cumsum(np.bincount(places, one)[::-1])[::-1] for one in (np.ones(len(days)), is_in_group))
    events, share = np.bincount(places, has_event), in_group / at_risk
    variance = (events * share * (1 - share) * (at_risk - events) / np.maximum(at_risk - 1, 1)).sum()
    excess = (has_event & is_in_group).sum() - events @ share
    return math.erfc(abs(excess) / math.sqrt(2 * variance)) if variance else np.nan
