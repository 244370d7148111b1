"""The terms of the HPV and PFS models. Each is about 1 for a contrast that matters, so one penalty suits them all."""

from collections.abc import Iterator

import numpy as np

from OncoDLLib.tasks.head_neck.evidence import SITES, SMOKING
from OncoDLLib.tasks.imputation import Completions
from OncoDLLib.tasks.linear_model import Term

_IS_CURRENT = np.array([status == "current" for status, *_ in SMOKING])


def hpv_terms(patients: Completions) -> Iterator[Term]:
    yield from _shared_terms(patients)
    n = patients.levels["n"]
    yield "tonsil or base of tongue", "site", patients.levels["site"] == 0
    yield "N2a", "n", n == 2


def pfs_terms(patients: Completions) -> Iterator[Term]:
    yield from _shared_terms(patients)
    site, n, volume = patients.levels["site"], patients.levels["n"], _volume(patients)
    for level, name in list(enumerate(SITES))[1:]:
        yield name, "site", site == level
    # HPV is tested for, and means something, only in these.
    is_positive = (patients.levels["hpv"] == 1) & ((site <= 1) | (site == SITES.index("unknown")))
    yield "HPV-positive", "hpv", is_positive
    yield "nodes, if HPV-positive", "n", is_positive & (n > 0)
    yield "N3, if HPV-positive", "n", is_positive & (n == 5)
    yield "volume, if HPV-positive", "volume", is_positive * volume
    yield "volume, in the nasopharynx", "volume", (site == SITES.index("nasopharynx")) * volume
    yield "chemotherapy", "chemo", patients.levels["chemo"] == 1


def _shared_terms(patients: Completions) -> Iterator[Term]:
    levels, age = patients.levels, patients.numbers["age"]
    yield "age", "age", (age - 62) / 20
    yield "age over 70", "age", np.maximum(age - 70, 0) / 20
    yield "male", "male", levels["male"] == 1
    for least in (2, 3, 4):
        yield f"T{least} or more", "t", levels["t"] >= least
    for least, name in ((1, "N1"), (3, "N2b"), (4, "N2c"), (5, "N3")):
        yield f"{name} or more", "n", levels["n"] >= least
    for least in (1, 2):
        yield f"ECOG {least} or more", "ecog", levels["ecog"] >= least
    yield "ever smoked", "smoking", levels["smoking"] > 0
    yield "smokes now", "smoking", _IS_CURRENT[levels["smoking"]]
    yield "pack-years", "smoking", np.sqrt(np.minimum(patients.numbers["smoking"], 80)) / 4
    yield "volume", "volume", (volume := _volume(patients))
    yield "volume over 20 mL", "volume", np.maximum(volume - np.float32(0.2), 0)


def _volume(patients: Completions) -> np.ndarray:
    return (np.log1p(patients.numbers["volume"]) - np.float32(2.65)) / 2
