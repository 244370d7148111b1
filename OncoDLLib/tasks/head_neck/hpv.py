"""The probability that an oropharyngeal cancer is HPV-positive."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from OncoDLLib.tasks.head_neck.evidence import Facts
from OncoDLLib.tasks.head_neck.form import OROPHARYNX
from OncoDLLib.tasks.head_neck.model import HeadNeckModel
from OncoDLLib.tasks.head_neck.terms import hpv_terms
from OncoDLLib.tasks.linear_model import COMPLETIONS, Term, estimates, in_parts, per_completion, summed


class HpvModel(HeadNeckModel):
    """Its facts must be blind to HPV."""

    prevalence: float
    coefficients: list[list[float]]  # the whole cohort's fit, and then each resample's
    intercepts: list[float]

    def predict(self, patients: Sequence[Facts], prevalence: float | None = None) -> np.ndarray:
        """Probability, low and high for each. A local prevalence shifts the odds by its ratio to the cohort's."""
        shift, found = _logit(prevalence or self.prevalence) - _logit(self.prevalence), []
        for part in in_parts(patients):
            best, drawn = summed(self.design(self._terms(part)), self.coefficients)
            logits = best + self.intercepts[0], drawn + per_completion(self.intercepts)
            found.append(estimates(*(1 / (1 + np.exp(-one - shift)) for one in logits)))
        return np.concatenate(found)

    def odds_ratios(self, patient: Facts) -> dict[str, float]:
        """For each variable of which something is known, its effect against the cohort's average patient."""
        terms, logs = self._terms([patient]), dict[str, float]()
        for (_, variable, _), values, coefficient in zip(terms, self.design(terms), self.coefficients[0], strict=True):
            if variable not in patient.evidence.unknown:
                logs[variable] = logs.get(variable, 0) + coefficient * float(values.mean())
        return {name: float(np.exp(logs[name])) for name in sorted(logs, key=lambda name: -abs(logs[name]))}

    def missing(self, patient: Facts) -> list[str]:
        return [name for name in patient.evidence.unknown if name not in ("hpv", "chemo")]

    def notes(self, patient: Facts) -> list[str]:
        assumed = ["It holds only if the primary is in the oropharynx."] * (patient.site is None)
        return [*["The laboratory result replaces it."] * (patient.hpv is not None), *assumed, *patient.notes]

    def why_outside(self, facts: Facts) -> str:
        return (
            "The model is for the oropharynx only."
            if facts.site not in (OROPHARYNX, None)
            else super().why_outside(facts)
        )

    def _terms(self, patients: Sequence[Facts]) -> list[Term]:
        in_oropharynx = [
            replace(one.evidence, fits={**one.evidence.fits, "site": _oropharynx(one)}) for one in patients
        ]
        return list(hpv_terms(self.imputer.complete(in_oropharynx, COMPLETIONS)))


def _oropharynx(patient: Facts) -> tuple[float, ...]:
    fits = patient.evidence.fits["site"]
    return (*fits[:2], *[0.0] * (len(fits) - 2))


def _logit(share: float) -> float:
    return float(np.log(share / (1 - share)))
