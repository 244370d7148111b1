"""A clinical form as part of a case: what was typed, what the images and contours add, and what follows from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import age_years
from OncoDLLib.tasks.clinical_values import Form
from OncoDLLib.workflow.review import Review


@dataclass(frozen=True)
class Result:
    title: str
    headline: str
    lines: Sequence[str] = ()
    model: str = ""
    drawing: Element | None = None

    @classmethod
    def or_reason(cls, title: str, make: Callable[[], Result]) -> Result:
        try:
            return make()
        except OncoDLError as error:
            return cls(title, f"{title}: no result. {error}")

    def __str__(self) -> str:
        return "\n  ".join(filter(None, [self.headline, *self.lines, self.model]))


@dataclass(frozen=True)
class Answers:
    texts: dict[str, str]
    notes: list[str]
    results: list[Result]


@dataclass(frozen=True)
class CaseForm:
    name: str
    form: Form
    shown: tuple[str, ...]  # the fields that a panel offers
    measure: Callable[[Review], tuple[dict[str, str], list[str]]]  # values from the contours, which win, and notes
    evaluate: Callable[[Mapping[str, str]], list[Result]]
    ruler_field: str = ""  # a length in cm
    contour_field: str = ""  # which names one of the case's structures

    def is_choice(self, name: str) -> bool:
        return bool(self.form.fields[name].choices) or name == self.contour_field

    def texts(self, review: Review) -> dict[str, str]:
        series, known = review.image.source.series, {}
        if series and (age := age_years(series.header)) is not None:
            known["age"] = f"{age:.0f}"
        if sex := {"M": "Male", "F": "Female"}.get(review.image.source.patient.sex):
            known["sex"] = sex
        entered = review.entered(self.name)
        return known | entered | self.measure(review)[0]

    def answers(self, review: Review) -> Answers:
        texts = self.texts(review)
        try:
            return Answers(texts, self.measure(review)[1], self.evaluate(texts))
        except OncoDLError as error:
            return Answers(texts, [str(error)], [])

    def enter(self, review: Review, texts: Mapping[str, str]) -> None:
        """A blank text clears a value, even one from DICOM."""
        if unknown := texts.keys() - set(self.shown):
            raise OncoDLError(f"The {self.name} form has no {unknown.pop()!r}. It has: {', '.join(self.shown)}.")
        self.form.values(texts)
        if contour := texts.get(self.contour_field):
            review.mask(contour)
        review.enter(self.name, review.entered(self.name) | {name: text.strip() for name, text in texts.items()})

    def fill_from(self, review: Review, table: Path) -> None:
        """From the row with this patient's ID, in place of all that was typed."""
        patient_id = review.image.source.patient.id
        rows = [row for row in self.form.rows(table)[0] if patient_id and row.patient_id == patient_id]
        if len(rows) != 1 or rows[0].problem:
            raise OncoDLError(
                rows[0].problem
                if len(rows) == 1
                else f"{table.name} has {len(rows) or 'no'} rows with the ID {patient_id!r}."
            )
        review.enter(self.name, self.form.as_shown(rows[0].texts, self.shown))

    def summary(self, texts: Mapping[str, str]) -> str:
        return "; ".join(f"{self.form.fields[name].label}: {text}" for name, text in texts.items() if text)


def missing_line(names: Sequence[str]) -> list[str]:
    return [f"Not given, so the interval is wider: {', '.join(names)}."] * bool(names)


def state_note(review: Review, names: Sequence[str]) -> str:
    is_accepted = all(review.records[name].state == "accepted" for name in names)
    return "accepted." if is_accepted else "not accepted, so these results are provisional."
