"""Comparing two sets of contours, and linting one."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from OncoDLLib.contours.lint import Fault, lint, margin_fault
from OncoDLLib.contours.metrics import SURFACE_TOLERANCE_MM, Agreement, agreement
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.qa.contour_sets import ContourSet

RTOG_LIMIT_MM = 7.0
SIDES = {"left": "Hippocampus_L", "right": "Hippocampus_R"}
ANATOMICAL_NOTE = (
    "OncoDL's model draws the anatomical hippocampus, which is larger than the trial's. "
    "A contour that follows RTOG 0933 can fail against it."
)
# Heading: attribute and decimals.
COLUMNS = {
    "Dice": ("dice", 3), "Jaccard": ("jaccard", 3), "HD mm": ("hausdorff_mm", 1), "HD99 mm": ("hausdorff_99_mm", 1),
    "HD95 mm": ("hausdorff_95_mm", 1), "ASD mm": ("average_surface_distance_mm", 2),
    "Surface Dice": ("surface_dice", 3), "Volume diff. mL": ("volume_difference_ml", 2),
    "Volume diff. %": ("volume_difference_percent", 1), "Precision": ("precision", 3), "Recall": ("recall", 3),
}  # fmt: skip


@dataclass(frozen=True)
class Pair:
    reference_name: str
    test_name: str
    reference: Mask
    test: Mask
    agreement: Agreement

    def cell(self, heading: str) -> str:
        attribute, decimals = COLUMNS[heading]
        return f"{getattr(self.agreement, attribute):.{decimals}f}"


@dataclass(frozen=True)
class Comparison:
    reference: str
    test: str
    tolerance_mm: float
    pairs: dict[str, Pair]  # by TG-263 name, where there is one
    notes: list[str]

    @property
    def rtog_0933(self) -> dict[str, bool | None]:
        """Whether the left, the right and both hippocampi are within 7 mm; None for one that was not compared."""
        sides = {
            side: self.pairs[name].agreement.hausdorff_mm <= RTOG_LIMIT_MM + 1e-6 if name in self.pairs else None
            for side, name in SIDES.items()
        }
        return sides | {"both": False if False in sides.values() else None if None in sides.values() else True}

    @property
    def verdict_lines(self) -> list[str]:
        if not self.pairs.keys() & set(SIDES.values()):
            return []
        words = {True: "pass", False: "fail", None: "not evaluated"}
        verdicts = ", ".join(f"{side} {words[passed]}" for side, passed in self.rtog_0933.items())
        return [f"RTOG 0933, Hausdorff up to {RTOG_LIMIT_MM:g} mm: {verdicts}.", ANATOMICAL_NOTE]

    @property
    def title(self) -> str:
        return f"{self.test} against {self.reference}. Surface Dice is at {self.tolerance_mm:g} mm."

    def as_json(self) -> dict[str, object]:
        structures = {name: asdict(pair.agreement) for name, pair in self.pairs.items()}
        return {"structures": structures, "rtog_0933": self.rtog_0933, "notes": self.verdict_lines[1:] + self.notes}


def compare(reference: ContourSet, test: ContourSet, tolerance_mm: float = SURFACE_TOLERANCE_MM) -> Comparison:
    """Structures are paired by name, then through the TG-263 table. Two lone masks are paired regardless."""
    test.refuse_unless_aligned(reference.patient, reference.frame_uids, reference.title)
    pairs, notes = {}, []
    matched = _matched(reference, test)
    for key, (ours, theirs) in matched.items():
        grid = reference.images or test.images or reference.grid_for(ours, test.shapes[theirs])
        masks = reference.mask(ours, grid), test.mask(theirs, grid)
        if any(mask.is_empty for mask in masks):
            notes.append(f"{key} was not compared: in one set it is smaller than a voxel, or outside the images.")
        else:
            pairs[key] = Pair(ours, theirs, *masks, agreement(*masks, tolerance_mm))
    for side, one in enumerate((reference, test)):
        if alone := [name for name in one.shapes if name not in {names[side] for names in matched.values()}]:
            notes.append(f"Only in {one.title}: {', '.join(alone)}.")
    if not pairs:
        raise OncoDLError(" ".join(["The two sets have no structure in common.", *notes]))
    return Comparison(reference.title, test.title, tolerance_mm, pairs, notes)


def lint_set(contours: ContourSet) -> list[Fault]:
    if not contours.shapes:
        raise OncoDLError(f"{contours.title} has no closed contours.")
    first, *others = contours.shapes
    grid = contours.grid_for(first, *(contours.shapes[name] for name in others))
    standard = {meant[0]: name for name, meant in contours.standard_names.items() if len(meant) == 1}
    masks = {standard.get(name, name): contours.mask(name, grid) for name in contours.shapes}
    faults = lint(masks)
    for spec in {spec.name: spec for spec in Protocol.known_structures() if spec.name in masks}.values():
        if spec.recipe and spec.recipe.margin_mm:
            sources = next((names for names in _cores(spec.sources) if masks.keys() >= set(names)), None)
            if sources:
                core = spec.recipe.model_copy(update={"union_of": sources, "margin_mm": 0}).apply(masks)
                faults += margin_fault(spec.name, masks[spec.name], core, spec.recipe.margin_mm)
    return faults


def _cores(sources: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The sources themselves, or a structure that is their union."""
    unions = [one for one in Protocol.known_structures() if one.recipe and not one.recipe.margin_mm]
    return [sources, *((one.name,) for one in unions if one.sources == sources)]


def _matched(reference: ContourSet, test: ContourSet) -> dict[str, tuple[str, str]]:
    if len(reference.shapes) == len(test.shapes) == 1 and not (reference.patient and test.patient):
        return {next(iter(reference.standard_names)): (next(iter(reference.shapes)), next(iter(test.shapes)))}
    by_spelling = {name.casefold(): name for name in test.shapes}
    matched = {}
    for standard, meant in reference.standard_names.items():
        for name in meant:
            is_alone = len(meant) == 1
            if other := by_spelling.get(name.casefold()) or (is_alone and test.find(standard)):
                matched[standard if is_alone else name] = name, other
    for name in reference.shapes.keys() - {ours for ours, _ in matched.values()}:
        if other := by_spelling.get(name.casefold()):
            matched[name] = name, other
    return matched
