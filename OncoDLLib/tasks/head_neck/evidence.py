"""What a form says about each of the models' variables: how well each of its levels fits."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from OncoDLLib.tasks.head_neck.form import OROPHARYNX
from OncoDLLib.tasks.head_neck.staging import N_LEVELS, n_likelihood
from OncoDLLib.tasks.imputation import Evidence, level_fits

SITES = (
    "tonsil or base of tongue",
    "other oropharynx",
    "larynx",
    "hypopharynx",
    "nasopharynx",
    "oral cavity",
    "unknown",
    "other",
)
_AGE_EDGES, _VOLUME_EDGES_ML = (45, 50, 55, 60, 65, 70, 75, 80), (0, 1.5, 3, 6, 10, 16, 25, 40, 65)
PACK_YEAR_EDGES = (0, 10, 20, 30, 45, 400)
# Never; then former, and current, each by pack-years.
SMOKING = (
    ("never", 0, 0),
    *((status, *ends) for status in ("former", "current") for ends in pairwise(PACK_YEAR_EDGES)),
)
USUAL_NUMBERS = {
    "age": [40, *(edge + 2.5 for edge in _AGE_EDGES)],
    "volume": [0, 1, 2, 4.5, 8, 13, 20, 32, 50, 90],
    "smoking": [min((least + most) / 2, 60) for _, least, most in SMOKING],
}
LEVEL_COUNTS = {
    "age": len(_AGE_EDGES) + 1, "male": 2, "site": len(SITES), "t": 5, "n": len(N_LEVELS), "ecog": 4,
    "smoking": len(SMOKING), "hpv": 2, "chemo": 2, "volume": len(_VOLUME_EDGES_ML) + 1,
}  # fmt: skip


@dataclass(frozen=True)
class Facts:
    evidence: Evidence
    site: str | None
    hpv: bool | None
    has_metastases: bool
    notes: tuple[str, ...] = ()

    def possible(self, variable: str) -> tuple[int, ...]:
        return _possible(self.evidence.fits[variable])


def facts_from(values: Mapping[str, Any], *, blind_to_hpv: bool = False) -> Facts:
    """values are the form's. Raises OncoDLError where they contradict each other."""
    site, in_tonsil = values.get("site", (None, None))
    hpv, t, age = values.get("hpv"), values.get("t"), values.get("age")
    volume_ml = values.get("gtvp_ml")
    if volume_ml == 0 and t:  # tables write 0 for a volume that was not measured
        volume_ml = None
    if volume_ml is None and site == "unknown":
        volume_ml = 0.0
    p16_staged = False if hpv is False or site not in (OROPHARYNX, "unknown", None) else hpv if site else None
    nodes = values.get("node_count"), values.get("largest_node_cm"), values.get("node_side")
    low_years, high_years = pack_years = values.get("pack_years", (0, PACK_YEAR_EDGES[-1]))
    low_ecog, high_ecog = values.get("ecog", (0, 4))
    statuses, notes = values.get("smoking"), []
    if not any(smoking := _smoking(statuses, pack_years)):
        either = _smoking(statuses, (0, PACK_YEAR_EDGES[-1])), _smoking(None, pack_years)
        smoking, low_years = tuple(map(max, *either)), -1
        notes.append("The smoking status and the pack-years disagree, so either may hold.")
    fits = {
        "age": _level("age", None if age is None else bisect_left(_AGE_EDGES, age)),
        "male": _level("male", values.get("sex")),
        "site": _site(site, in_tonsil),
        "t": _level("t", t),
        "n": n_likelihood(
            values.get("n"),
            values.get("tnm_edition"),
            None if blind_to_hpv else p16_staged,
            nodes,
            nasopharynx=site == "nasopharynx",
            blind=blind_to_hpv,
        ),
        "ecog": _level("ecog", min(low_ecog, 3), min(high_ecog, 3)),
        "smoking": smoking,
        "hpv": _level("hpv", None if blind_to_hpv else hpv),
        "chemo": _level("chemo", values.get("chemo")),
        "volume": _level("volume", None if volume_ml is None else bisect_left(_VOLUME_EDGES_ML, volume_ml)),
    }
    exact = {"age": age, "volume": volume_ml, "smoking": low_years if low_years == high_years else None}
    return Facts(Evidence(fits, exact), site, hpv, bool(values.get("m")), tuple(notes))


@cache
def _possible(fits: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(level for level, fit in enumerate(fits) if fit)


def _level(variable: str, low: int | None, high: int | None = None) -> tuple[float, ...]:
    return level_fits(LEVEL_COUNTS[variable], low, high)


@cache
def _site(site: str | None, in_tonsil: bool | None) -> tuple[float, ...]:
    if site == OROPHARYNX:
        return _level("site", 0 if in_tonsil is not False else 1, 1 if not in_tonsil else 0)
    return _level("site", SITES.index(site) if site else None)


@cache
def _smoking(statuses: tuple[str, ...] | None, pack_years: tuple[float, float]) -> tuple[float, ...]:
    low, high = pack_years

    def fits(status: str, least: float, most: float) -> bool:
        if status == "never":
            return low == 0
        return low <= most and (high > least or (least == 0 and statuses is not None and "never" not in statuses))

    return tuple(float(level[0] in (statuses or level[:1]) and fits(*level)) for level in SMOKING)
