"""PET values to body-weight SUV, by the rules of QIBA and the IBSI reference objects. Nothing is guessed."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import numpy as np
from pydicom.dataset import Dataset
from pydicom.valuerep import DT

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.dicom.headers import code, private_code
from OncoDLLib.dicom.series import Series
from OncoDLLib.dicom.slices import Slice

# What may be asked for: its wording, and its plausible range where it is a number.
QUESTIONS = {
    "weight_kg": ("the patient's weight in kg", (1, 500)),
    "height_m": ("the patient's height in m", (0.3, 2.6)),
    "sex": ("the patient's sex, M, F or O", None),
    "dose_mbq": ("the injected dose in MBq", (1, 10_000)),
    "half_life_s": ("the radionuclide's half-life in s", (30, 2e6)),
    "injected": ("when it was injected, as 2027-01-31 09:45 or 09:45", None),
}
_GE_SCAN_START, _SIEMENS_DECAY_REFERENCE = 0x0009100D, 0x00711022
_PHILIPS_TO_SUV, _PHILIPS_TO_BQML = 0x70531000, 0x70531009
_EARLIEST_UPTAKE = timedelta(minutes=-5)  # a dynamic scan starts just before the injection
_LONGEST_UPTAKE_HALF_LIVES = 6


class NotSuvError(OncoDLError):
    """The series cannot be converted, whatever is supplied."""


class MissingValueError(OncoDLError):
    def __init__(self, name: str, why: str = "is not in the files") -> None:
        super().__init__(f"SUV needs {QUESTIONS[name][0]}, which {why}.")
        self.name = name


@dataclass(frozen=True)
class SuvScaling:
    factors: np.ndarray  # one a slice
    lines: list[str]  # the values and the rule used


def suv_scaling(series: Series, given: dict[str, str] | None = None) -> SuvScaling:
    """given holds the user's answers to QUESTIONS; they take the place of the files' values."""
    return _Conversion(series, given or {}).scaling()


class _Conversion:
    def __init__(self, series: Series, given: dict[str, str]) -> None:
        if unknown := given.keys() - QUESTIONS.keys():
            raise OncoDLError(f"{', '.join(unknown)} is not an SUV value. Choose from: {', '.join(QUESTIONS)}.")
        self._slices, self._header, self._given = series.slices, series.header, given
        self._drug = (series.header.get("RadiopharmaceuticalInformationSequence") or [Dataset()])[0]
        self._lines: list[str] = []

    def scaling(self) -> SuvScaling:
        header, units = self._header, code(self._header, "Units")
        if "CorrectedImage" in header and "ATTN" not in code(header, "CorrectedImage"):
            raise NotSuvError("This PET has no attenuation correction, so it has no SUV. Open the corrected series.")
        factors: np.ndarray | float
        if units == "BQML":
            factors = self._from_activity()
        elif units == "GML":
            factors = self._from_other_body_mass(code(header, "SUVType") or "BW")
        elif units == "CM2ML":
            weight_kg = self._weight_kg()
            area_m2 = 0.007184 * weight_kg**0.425 * (100 * self._height_m()) ** 0.725
            self._lines.append("Rule: from SUV by body surface area (Du Bois)")
            factors = 1000 * weight_kg / (10_000 * area_m2)
        elif units == "CNTS" and (to_bqml := self._philips_factors(_PHILIPS_TO_BQML)).all():
            self._lines.append("Counts to Bq/mL by Philips' activity scale factor")
            factors = to_bqml * self._from_activity()
        elif units == "CNTS" and (to_suv := self._philips_factors(_PHILIPS_TO_SUV)).all():
            self._lines.append("Rule: Philips' SUV scale factor")
            factors = to_suv
        else:
            raise NotSuvError(f"This PET is in {units or 'unknown units'} with no calibration, so it has no SUV.")
        return SuvScaling(np.broadcast_to(factors, len(self._slices)), self._lines)

    def _philips_factors(self, tag: int) -> np.ndarray:
        is_philips = "philips" in code(self._header, "Manufacturer").lower()
        return np.array([float((is_philips and private_code(one.header, tag)) or 0) for one in self._slices])

    def _from_other_body_mass(self, kind: str) -> float:
        if kind == "BW":
            self._lines.append("Rule: stored as SUV by body weight")
            return 1.0
        if kind not in ("LBM", "LBMJAMES128", "LBMJANMA", "IBW"):
            raise NotSuvError(f"This PET is in an unknown kind of SUV, {kind}.")
        weight_kg, height_cm = self._weight_kg(), 100 * self._height_m()
        sex = (self._given.get("sex") or code(self._header, "PatientSex")).strip()[:1].upper()
        if sex not in ("M", "F", "O"):
            raise MissingValueError("sex")
        squared, bmi = (weight_kg / height_cm) ** 2, weight_kg / (height_cm / 100) ** 2
        male_kg, female_kg = {
            "LBM": (1.10 * weight_kg - 120 * squared, 1.07 * weight_kg - 148 * squared),
            "LBMJAMES128": (1.10 * weight_kg - 128 * squared, 1.07 * weight_kg - 148 * squared),
            "LBMJANMA": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
            "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
        }[kind]
        self._lines.append(f"Rule: from SUV by {kind}, sex {sex}{' (the mean of M and F)' * (sex == 'O')}")
        return weight_kg / {"M": male_kg, "F": female_kg, "O": (male_kg + female_kg) / 2}[sex]

    def _from_activity(self) -> np.ndarray | float:
        weight_kg = self._weight_kg()
        stored_dose = _number(code(self._drug, "RadionuclideTotalDose"))
        # Some scanners write MBq where the standard asks for Bq. The two ranges do not overlap.
        dose_mbq = self._value("dose_mbq", stored_dose / 1e6 if stored_dose > 1e5 else stored_dose, "Dose", "MBq")
        at_injection = 1000 * weight_kg / (dose_mbq * 1e6)
        correction = code(self._header, "DecayCorrection")
        if correction == "ADMIN":
            self._lines.append("Rule: the scanner corrected decay to the injection")
            return at_injection
        if correction not in ("START", "NONE"):
            raise NotSuvError("This PET does not say how it was corrected for decay, so it has no SUV.")
        half_life_s = self._value("half_life_s", _number(code(self._drug, "RadionuclideHalfLife")), "Half-life", "s")
        moments, rule = self._decay_moments(correction, half_life_s)
        injected = self._injection(min(moments), half_life_s)
        self._lines += [
            f"Injected {injected:%Y-%m-%d %H:%M:%S}; values refer to {min(moments):%Y-%m-%d %H:%M:%S}",
            f"Rule: {rule}",
        ]
        return at_injection * 2 ** (np.array([(moment - injected).total_seconds() for moment in moments]) / half_life_s)

    def _decay_moments(self, correction: str, half_life_s: float) -> tuple[list[datetime], str]:
        """The moment that each slice's activity refers to."""
        maker, count = code(self._header, "Manufacturer").upper(), len(self._slices)
        is_ge = maker.startswith("GE")
        if correction == "NONE":
            return [
                _frame_middle(one, half_life_s) for one in self._slices
            ], "no decay correction; each frame's own time"
        tag = _GE_SCAN_START if is_ge else _SIEMENS_DECAY_REFERENCE if "SIEMENS" in maker else 0
        if recorded := _moment(private_code(self._header, tag)):
            return [recorded] * count, "decay to the reference time in the maker's private tag"
        started, acquired = _dated(self._header, "Series"), [_dated(one.header, "Acquisition") for one in self._slices]
        first = min(filter(None, acquired), default=None)
        if started and (first is None or timedelta(0) <= first - started < timedelta(hours=1)):
            return [started] * count, "decay to the series time"
        # A series that was reconstructed later has a later time. GE counts to a frame's start, others to its middle.
        moments = [
            (_acquired(one) if is_ge else _frame_middle(one, half_life_s))
            - timedelta(milliseconds=_required(one, "FrameReferenceTime"))
            for one in self._slices
        ]
        return moments, "decay to the scan's start, worked back from the frames' reference times"

    def _injection(self, scanned: datetime, half_life_s: float) -> datetime:
        def is_plausible(moment: datetime) -> bool:
            return _EARLIEST_UPTAKE <= scanned - moment <= timedelta(seconds=_LONGEST_UPTAKE_HALF_LIVES * half_life_s)

        clock: time | None
        if "injected" in self._given:
            dated, clock = _typed_moment(self._given["injected"])
        else:
            dated, clock = self._recorded_injection()
        if dated and is_plausible(dated):
            return dated
        # Anonymisers often shift one date and not the other. With a short half-life, only one day can be meant.
        if clock and _LONGEST_UPTAKE_HALF_LIVES * half_life_s < 86_400 and not (dated and "injected" in self._given):
            for days in (0, 1):
                if is_plausible(moment := datetime.combine(scanned.date(), clock) - timedelta(days)):
                    self._lines += ["The injection's recorded date does not fit the scan; its time of day does"] * bool(
                        dated
                    )
                    return moment
        raise MissingValueError("injected", f"is missing or does not fit a scan at {scanned:%Y-%m-%d %H:%M}")

    def _recorded_injection(self) -> tuple[datetime | None, time | None]:
        zone = code(self._header, "TimezoneOffsetFromUTC")
        dated = _moment(code(self._drug, "RadiopharmaceuticalStartDateTime"), zone)
        on_any_day = _moment("20000101" + code(self._drug, "RadiopharmaceuticalStartTime"))
        if dated and on_any_day and 60 < (dated - on_any_day).seconds < 86_400 - 60:
            raise MissingValueError("injected", f"is recorded both as {dated:%H:%M} and as {on_any_day:%H:%M}")
        if not (recorded := dated or on_any_day):
            return None, None
        if recorded.time() == time():
            raise MissingValueError("injected", "is recorded as exactly midnight, which is how a blank is stored")
        return dated, recorded.time()

    def _weight_kg(self) -> float:
        stored = _number(code(self._header, "PatientWeight"))
        return self._value("weight_kg", stored / 1000 if stored >= 1000 else stored, "Weight", "kg")

    def _height_m(self) -> float:
        stored = _number(code(self._header, "PatientSize"))
        return self._value("height_m", stored / 100 if stored >= 30 else stored, "Height", "m")

    def _value(self, name: str, stored: float, title: str, unit: str) -> float:
        is_given = name in self._given
        value = _number(self._given[name].lower().removesuffix(unit.lower()).replace(",", ".")) if is_given else stored
        low, high = QUESTIONS[name][1] or (0, math.inf)
        if not low <= value <= high:
            wrong = f"cannot be {self._given[name]!r}" if is_given else f"cannot be the {value:g} in the files"
            raise MissingValueError(name, wrong) if is_given or value > 0 else MissingValueError(name)
        self._lines.append(f"{title} {value:g} {unit}{' (entered)' * is_given}")
        return value


def _number(written: str) -> float:
    try:
        return float(written)
    except ValueError:
        return math.nan


def _moment(written: str, zone: str = "") -> datetime | None:
    """A DICOM date and time, to the minute at least, in the scan's zone (such as +0200), like its other times."""
    try:
        parsed = DT(written.replace(":", "")) if len(written) >= 12 else None
        if parsed and parsed.tzinfo and zone:
            return datetime.fromtimestamp(parsed.timestamp(), datetime.strptime(zone, "%z").tzinfo).replace(tzinfo=None)
    except ValueError:
        return None
    return datetime.combine(parsed.date(), parsed.time()) if parsed else None


def _typed_moment(typed: str) -> tuple[datetime | None, time]:
    try:
        if len(typed := typed.strip()) <= len("09:45:00"):
            return None, time.fromisoformat(typed.zfill(5) if ":" in typed else typed)
        return (moment := datetime.fromisoformat(typed).replace(tzinfo=None)), moment.time()
    except ValueError as error:
        raise MissingValueError("injected", f"cannot be {typed!r}") from error


def _dated(header: Dataset, prefix: str) -> datetime | None:
    date = code(header, f"{prefix}Date") or code(header, "SeriesDate") or code(header, "StudyDate")
    return _moment((date or "20000101") + code(header, f"{prefix}Time"))


def _acquired(one: Slice) -> datetime:
    if moment := _dated(one.header, "Acquisition"):
        return moment
    raise NotSuvError("This PET has no acquisition time, so it has no SUV.")


def _required(one: Slice, keyword: str) -> float:
    if math.isnan(value := _number(code(one.header, keyword))):
        raise NotSuvError(f"This PET lacks {keyword}, so its decay cannot be worked out and it has no SUV.")
    return value


def _frame_middle(one: Slice, half_life_s: float) -> datetime:
    """When the activity equalled its mean over the frame."""
    rate = math.log(2) / half_life_s
    decays = rate * max(_required(one, "ActualFrameDuration") / 1000, 1e-3)
    return _acquired(one) + timedelta(seconds=math.log(decays / -math.expm1(-decays)) / rate)
