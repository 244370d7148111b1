"""An ordinal model of the five AUA classes: at each class in turn, the chance of being in a higher one."""

from collections.abc import Iterator, Sequence

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.tasks.imputation import Completions, Evidence
from OncoDLLib.tasks.linear_model import COMPLETIONS, LinearModel, Term, estimates, in_parts, per_completion, summed

CLASSES = ("benign", "low", "intermediate", "high", "very high")
FIRST_ADJUVANT_CLASS = CLASSES.index("high")


def renal_terms(patients: Completions) -> Iterator[Term]:
    size = 3 * np.log(patients.numbers["size"] / 4)
    yield "size", "size", size
    yield "size over 4 cm", "size", np.maximum(size, 0)
    yield "age", "age", patients.numbers["age"] / 25
    yield "male", "sex", patients.levels["sex"] == 1
    yield "BMI", "bmi", np.minimum(patients.numbers["bmi"], 50) / 12
    yield "ever smoked", "smoked", patients.levels["smoked"] == 1


def class_chances(logits: Sequence[np.ndarray]) -> np.ndarray:
    """From the log odds of passing each class, the chance of each, on a new first axis."""
    passing = 1 / (1 + np.exp(-np.array(logits)))
    at_least = np.cumprod(np.concatenate([np.ones_like(passing[:1]), passing, np.zeros_like(passing[:1])]), 0)
    return -np.diff(at_least, axis=0)


class RenalModel(LinearModel):
    size_range_cm: tuple[float, float]
    coefficients: list[list[list[float]]]  # by step: the whole cohort's fit, and then each resample's
    intercepts: list[list[float]]

    def in_range(self, patient: Evidence) -> Evidence:
        if (size_cm := patient.exact["size"]) and not self.size_range_cm[0] <= size_cm <= self.size_range_cm[1]:
            raise OncoDLError("The model holds for masses of {:g} to {:g} cm.".format(*self.size_range_cm))
        if reason := self.why_age_is_outside(patient):
            raise OncoDLError(reason)
        if len(patient.unknown) == len(patient.fits):
            raise OncoDLError("No clinical value is given.")
        return patient

    def predict(self, patients: Sequence[Evidence]) -> np.ndarray:
        """(patients, 6, 3): value, low and high, of being a candidate for adjuvant therapy and then of each class."""
        found = []
        for part in in_parts(patients):
            design = self.design(renal_terms(self.imputer.complete(part, COMPLETIONS)))
            steps = [(*summed(design, fits), own) for fits, own in zip(self.coefficients, self.intercepts, strict=True)]
            best = class_chances([sums + own[0] for sums, _, own in steps])
            drawn = class_chances([sums + per_completion(own) for _, sums, own in steps])
            found.append(estimates(*(np.stack([one[FIRST_ADJUVANT_CLASS:].sum(0), *one], 1) for one in (best, drawn))))
        return np.concatenate(found)
