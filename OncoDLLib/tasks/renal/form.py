"""The renal form, whose headings include those of the KNIGHT and KiTS tables, and what it says about each variable."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from OncoDLLib.tasks.clinical_values import AGE, SEX, YES_OR_NO, Field, Form, agreed, amount, one_of, with_units
from OncoDLLib.tasks.imputation import Evidence, level_fits

_EDGES = {"size": (2, 2.5, 3, 4, 5, 7, 10), "age": (40, 50, 60, 70, 80), "bmi": (22, 26, 30, 35, 40)}
USUAL_NUMBERS = {name: [*edges, 1.15 * edges[-1]] for name, edges in _EDGES.items()}
_SIZE_HEADINGS = "radiographicsize size tumoursize tumorsize diameter tumourdiameter tumordiameter masssize"


def _simplified(values: dict[str, Any]) -> dict[str, Any]:
    size_cm = agreed("the size", values.get("size_cm"), values.pop("size_mm", None))
    return values | ({} if size_cm is None else {"size_cm": size_cm})


FORM = Form(
    {
        "size_cm": Field("Size, cm", with_units(_SIZE_HEADINGS, "", "cm"), amount(0.1, 40, r"\s*cm")),
        "size_mm": Field("Size, mm", with_units(_SIZE_HEADINGS, "mm"), amount(0.1, 40, r"\s*mm", 0.1)),
        "age": AGE,
        "sex": SEX,
        "bmi": Field("BMI", "bodymassindex bmikgm2", amount(8, 120)),
        "smoked": Field(
            "Ever smoked",
            "smoking smokinghistory smokingstatus smoker eversmoker tobacco",
            one_of({
                True: YES_OR_NO[True] + " previoussmoker currentsmoker formersmoker exsmoker previous current "
                "former ex",
                False: YES_OR_NO[False] + " neversmoked neversmoker nonsmoker never",
                None: "notfoundinemr",
            }),
            ("Yes", "No"),
            ("none",),
        ),
    },
    _simplified,
)  # fmt: skip


def evidence_from(values: Mapping[str, Any]) -> Evidence:
    exact = {"size": values.get("size_cm"), "age": values.get("age"), "bmi": values.get("bmi")}
    fits = {
        name: level_fits(len(edges) + 1, None if (number := exact[name]) is None else bisect_left(edges, number))
        for name, edges in _EDGES.items()
    }
    return Evidence(fits | {name: level_fits(2, values.get(name)) for name in ("sex", "smoked")}, exact)
