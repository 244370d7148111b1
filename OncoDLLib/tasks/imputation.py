"""Filling in what a form leaves open, many times over, from a mixture of kinds of patient.

Within a kind the variables are independent. What is known says which kinds a patient is likely to be, and each
completion draws a kind and then the open values. All patients share the random numbers, so a result is repeatable.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from OncoDLLib.core.record import Record

_SMOOTHING, _ROUNDS = 0.3, 150


@dataclass(frozen=True)
class Evidence:
    fits: Mapping[str, tuple[float, ...]]  # by variable: how well each level fits what was reported
    exact: Mapping[str, float | None]  # for variables whose levels are ranges of a number

    @cached_property
    def unknown(self) -> list[str]:
        """The variables of which nothing is known."""
        return [name for name, fits in self.fits.items() if all(fits)]


@cache
def level_fits(count: int, low: int | None, high: int | None = None) -> tuple[float, ...]:
    """For a variable that is at one level, in a range of them, or with None unknown."""
    return tuple(float(low is None or low <= level <= (high or low)) for level in range(count))


@dataclass(frozen=True)
class Completions:
    """Arrays of (patients, completions), or of (patients, 1) where nothing is open."""

    levels: dict[str, np.ndarray]
    numbers: dict[str, np.ndarray]


class Imputer(Record):
    weights: list[float]
    shares: dict[str, list[list[float]]]  # by variable, kind and level
    typical: dict[str, list[float]]  # the number that stands for each level

    @classmethod
    def fit(cls, patients: Sequence[Evidence], kinds: int, fallback: Mapping[str, Sequence[float]]) -> Imputer:
        """By expectation-maximisation. fallback has the number for a level that nobody has."""
        fits = {name: np.array([one.fits[name] for one in patients]) for name in patients[0].fits}
        membership = np.random.default_rng(0).dirichlet(np.ones(kinds), len(patients))
        shares = {name: np.full((kinds, fit.shape[1]), 1 / fit.shape[1]) for name, fit in fits.items()}
        for _ in range(_ROUNDS):
            logs = np.log(weights := (membership.sum(0) + 1) / (len(patients) + kinds))
            for name, fit in fits.items():
                counts = shares[name] * ((membership / (fit @ shares[name].T)).T @ fit)
                counts += _SMOOTHING * fit.shape[1] * (counts.sum(0) + 0.5) / (counts.sum() + 0.5 * fit.shape[1])
                shares[name] = counts / counts.sum(1, keepdims=True)
                logs = logs + np.log(fit @ shares[name].T)
            membership = _normalised(np.exp(logs - logs.max(1, keepdims=True)))
        typical = {}
        for name, defaults in fallback.items():
            numbers = np.array([one.exact[name] for one in patients], float)
            within = (np.isfinite(numbers) & (fit > 0) for fit in fits[name].T)
            typical[name] = [
                round(float(np.median(numbers[one])), 2) if one.any() else default
                for one, default in zip(within, defaults, strict=True)
            ]
        rounded = {name: (one.round(5) + 1e-5).round(5).tolist() for name, one in shares.items()}
        return cls(weights=weights.round(5).tolist(), shares=rounded, typical=typical)

    def complete(self, patients: Sequence[Evidence], count: int) -> Completions:
        # Evenly spread, so that a rare level gets its due share of the completions.
        random = np.random.default_rng(0)
        draws = {name: (random.permutation(count) + 0.5) / count for name in ("", *self.shares)}
        patterns, membership = {}, np.tile(self.weights, (len(patients), 1))
        for name, shares in self.shares.items():
            distinct: dict[tuple[float, ...], int] = {}
            which = np.array([distinct.setdefault(one.fits[name], len(distinct)) for one in patients])
            patterns[name] = np.array(list(distinct))[:, None] * shares, which
            membership *= patterns[name][0].sum(2)[which]
        kinds = _pick(membership, draws[""])
        levels, numbers = {}, {}
        for name, (chances, which) in patterns.items():
            if (np.count_nonzero(chances[:, 0], axis=1) == 1).all():
                levels[name] = chances[:, 0].argmax(1)[which, None]
            else:
                levels[name] = _pick(chances, draws[name])[which[:, None], kinds, np.arange(count)]
            if name in self.typical:
                exact = np.array([one.exact[name] for one in patients], np.float32)[:, None]
                numbers[name] = np.where(np.isnan(exact), np.array(self.typical[name], np.float32)[levels[name]], exact)
        return Completions(levels, numbers)


def _normalised(chances: np.ndarray) -> np.ndarray:
    return chances / chances.sum(-1, keepdims=True)


def _pick(chances: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each set of chances on the last axis, the index that each draw falls on."""
    picked = np.zeros((*chances.shape[:-1], len(draws)), np.uint8)
    for edge in np.moveaxis(_normalised(chances).cumsum(-1), -1, 0)[:-1]:
        picked += edge[..., None] < draws
    return picked
