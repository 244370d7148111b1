"""From a reported N category, or the nodes themselves, to how well each AJCC 7 category fits."""

from functools import cache

import numpy as np

from OncoDLLib.core.errors import OncoDLError

N_LEVELS = ("0", "1", "2a", "2b", "2c", "3")
_NODE_POSITIVE = np.array([0.0, 1, 1, 1, 1, 1])
# An assumption: how often nodes of up to 6 cm are N3b in TNM 8, for overt extranodal extension.
_EXTRANODAL_SHARE = 0.1
_P16_POSITIVE_CATEGORIES = {"0": ("0",), "1": ("1", "2a", "2b"), "2": ("2c",), "3": ("3",)}

Nodes = tuple[float | None, float | None, bool | None]
"""How many, the largest in cm, and whether any is on the other side."""


@cache
def n_likelihood(
    reported: str | None, edition: int | None, p16_staged: bool | None, nodes: Nodes, *, nasopharynx: bool, blind: bool
) -> tuple[float, ...]:
    """p16_staged says whether TNM 8 would use its p16-positive categories, if that is known.

    With blind, a category that might be TNM 8's says only whether there are nodes, since it depends on p16.
    """
    by_nodes = _by_nodes(*nodes, nasopharynx)
    systems = [_ajcc_7] * (edition != 8 or nasopharynx) * 2
    if edition != 7 and not nasopharynx:
        systems += [
            _tnm_8_p16_positive if p16_staged is not False else _tnm_8,
            _tnm_8_p16_positive if p16_staged else _tnm_8,
        ]
    fit = np.mean([system(reported) for system in systems], axis=0) if reported else np.ones(len(N_LEVELS))
    if not fit.any():  # such as a p16-positive N2b, which the clinic has staged as p16-negative
        fit = _tnm_8(reported or "")
    if not (fit * by_nodes).any():
        raise OncoDLError(
            f"N{reported} does not fit the number, size and side of the nodes."
            if by_nodes.any()
            else "The number, size and side of the nodes contradict each other."
        )
    if blind and edition != 7 and reported:
        fit = _ajcc_7("0" if reported == "0" else "+")
    return tuple((fit * by_nodes).tolist())


def _ajcc_7(reported: str) -> np.ndarray:
    return (
        _NODE_POSITIVE
        if reported == "+"
        else _among(*(one for one in N_LEVELS if one.startswith(reported[: 1 if reported[0] == "3" else 2])))
    )


def _tnm_8(reported: str) -> np.ndarray:
    extranodal = _NODE_POSITIVE * _EXTRANODAL_SHARE
    return {"3": np.maximum(extranodal, _among("3")), "3b": np.maximum(extranodal, _among("3") / 2)}.get(
        reported, _ajcc_7(reported)
    )


def _tnm_8_p16_positive(reported: str) -> np.ndarray:
    return _NODE_POSITIVE if reported == "+" else _among(*_P16_POSITIVE_CATEGORIES.get(reported, ()))


def _among(*levels: str) -> np.ndarray:
    return np.isin(N_LEVELS, levels).astype(float)


def _by_nodes(count: float | None, largest_cm: float | None, crosses: bool | None, nasopharynx: bool) -> np.ndarray:
    def category(several: bool, cm: float, other_side: bool) -> tuple[str, ...]:
        if cm > 6:
            return ("3",)
        if nasopharynx:  # whose N3 also takes in any node above the collarbone
            return ("2a", "2b", "2c", "3") if other_side else ("1", "3")
        return ("2c",) if other_side else ("2b",) if several else ("2a",) if cm > 3 else ("1",)

    possible = ["0"] * (
        not count and not largest_cm and not crosses and (count == 0 or largest_cm == 0 or crosses is None)
    )
    if count != 0 and largest_cm != 0:
        for several in (False, True) if count is None else (count > 1,):
            for cm in (2, 4, 7) if largest_cm is None else (largest_cm,):
                for other_side in (False, True) if crosses is None else (crosses,):
                    possible += category(several, cm, other_side)
    return _among(*possible)
