"""What fitting any model on tables shares: the terms with gaps filled in, and the bundle."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import write_new_files
from OncoDLLib.models.bundle import Bundle, FileCard, Measurement, ModelCard
from OncoDLLib.tasks.imputation import Completions, Evidence, Imputer
from OncoDLLib.tasks.linear_model import COMPLETIONS, LinearModel, Term
from OncoDLLib.training.regression import Weightings
from OncoDLLib.training.validation import Validation, validation_plots

CROSS_VALIDATED = "Training patients, cross-validated"
_LEAST_OF_EACH_OUTCOME, _PATIENTS_A_KIND = 40, 110


def require_enough(happened: np.ndarray, who: str) -> None:
    if min(happened.sum(), (~happened).sum()) < _LEAST_OF_EACH_OUTCOME:
        raise OncoDLError(
            f"A fit needs {_LEAST_OF_EACH_OUTCOME} {who}. There are {happened.sum()} and {(~happened).sum()}."
        )


def known_numbers(patients: Sequence[Evidence], name: str) -> list[float]:
    return [value for one in patients if (value := one.exact[name]) is not None]


def prepared(
    patients: Sequence[Evidence],
    terms_of: Callable[[Completions], Iterator[Term]],
    usual_numbers: Mapping[str, Sequence[float]],
) -> tuple[dict[str, Any], np.ndarray]:
    """A LinearModel's fields, and the centred terms, each averaged over what is missing."""
    imputer = Imputer.fit(patients, max(len(patients) // _PATIENTS_A_KIND, 2), usual_numbers)
    columns = {
        name: values.mean(1, dtype=float) for name, _, values in terms_of(imputer.complete(patients, COMPLETIONS))
    }
    means, ages = (
        {name: round(float(column.mean()), 4) for name, column in columns.items()},
        known_numbers(patients, "age"),
    )
    # Public tables record any age over 89 as 90.
    age_range = max(np.floor(min(ages, default=0)) - 5, 18), np.ceil(max(ages, default=115)) + 5
    design = np.column_stack([columns[name] - mean for name, mean in means.items()])
    return {"imputer": imputer, "term_means": means, "age_range": age_range}, design


def kept(fits: np.ndarray, weightings: Weightings) -> Any:
    """The whole cohort's fit and the resamples', without the folds'."""
    return np.concatenate([fits.T[:1], fits.T[weightings.resamples]]).round(4).tolist()


def measurable(groups: Mapping[str, Validation]) -> dict[str, Validation]:
    return {name: group for name, group in groups.items() if group.is_measurable}


def save_table_model(
    out: Path, model: LinearModel, groups: Mapping[str, Validation], also: Sequence[Measurement], **texts: Any
) -> Bundle:
    parameters = model.model_dump_json().encode()
    figures = {name: tostring(one, "utf-8") for name, one in validation_plots(groups).items()}
    card = ModelCard(
        format_version=1,
        **texts,
        results=(*(Measurement(data=name, result=str(group)) for name, group in groups.items()), *also),
        parameters=FileCard(file="parameters.json", sha256=hashlib.sha256(parameters).hexdigest()),
        figures=tuple(figures),
    )
    files = {"parameters.json": parameters, **figures, "card.json": card.to_bytes()}
    write_new_files({out / name: contents for name, contents in files.items()})
    return Bundle.open(out.resolve())
