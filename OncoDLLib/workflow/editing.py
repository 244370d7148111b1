"""Edits that are computed rather than drawn. Each is one step of the review's undo."""

import operator
from collections.abc import Callable

from OncoDLLib.contours.gaps import fill_between_slices
from OncoDLLib.contours.margins import with_margin
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.synthetic import refuse_unlabelled

MOST_MARGIN_MM = 50
COMBINATIONS: dict[str, Callable[[Mask, Mask], Mask]] = {
    "add": operator.or_,
    "subtract": operator.sub,
    "intersect": operator.and_,
}


def apply_margin(review: Review, name: str, margin_mm: float) -> None:
    """A negative margin shrinks."""
    if not abs(margin_mm) <= MOST_MARGIN_MM:
        raise OncoDLError(f"A margin can be at most {MOST_MARGIN_MM} mm.")
    review.edit(name, with_margin(review.mask(name), margin_mm))


def combine(review: Review, name: str, operation: str, other: str) -> None:
    refuse_unlabelled(name, made_from=other)
    review.edit(name, COMBINATIONS[operation](review.mask(name), review.mask(other)))


def fill_between(review: Review, name: str) -> None:
    if (filled := fill_between_slices(review.mask(name))).same_voxels(review.mask(name)):
        raise OncoDLError(f"{name} has no empty slice between two drawn ones.")
    review.edit(name, filled)


def revert(review: Review, name: str) -> None:
    """To the contour as it was proposed or imported."""
    review.edit(name, review.first_mask(name))
