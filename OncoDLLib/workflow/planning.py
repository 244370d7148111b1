"""Which image a protocol's structures belong on, and which one the model looks at."""

from collections.abc import Callable, Sequence
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.fusion import Fusion, alignment_from_file, known_alignment
from OncoDLLib.workflow.images import Image, Source, pick_source
from OncoDLLib.workflow.protocol import Proposal


def open_for_contouring(
    sources: Sequence[Source],
    *,
    series: str | None = None,
    modality: str | None = None,
    contour_on: str | None = None,
    registration: Path | None = None,
) -> tuple[Image, Fusion | None]:
    """With one CT and one MR that are known to be aligned, and no choice made, the MR is contoured for the CT."""
    cts, mrs = ([one for one in sources if one.series and one.modality == kind] for kind in ("CT", "MR"))
    is_pair = len(cts) == len(mrs) == 1 and cts[0].patient.id == mrs[0].patient.id
    if is_pair and not (contour_on or series or modality):
        known = known_alignment(mrs[0], cts[0])
        contour_on = mrs[0].key if known and known.approved else None
    if not (contour_on or registration):
        return pick_source(sources, series=series, modality=modality).load(), None

    overlay = pick_source(sources, series=contour_on or "MR", option="--contour-on")
    target = pick_source([one for one in sources if one is not overlay] or sources, series=series, modality=modality)
    alignment = alignment_from_file(registration, overlay, target) if registration else known_alignment(overlay, target)
    if not (alignment and alignment.approved):
        found = (
            f"is aligned only by {alignment}" if alignment else "is in another frame of reference, with no REG object"
        )
        raise OncoDLError(
            f"{overlay.summary} {found}. Run oncodl register, look at its picture, then add --registration FILE."
        )
    return target.load(), Fusion(overlay.load(), alignment)


def propose(
    contour: Callable[..., Proposal], image: Image, fusion: Fusion | None, protocol: str, **options: object
) -> Proposal:
    """contour is contouring.contour, or a worker's call to it."""
    seen = (image, fusion.overlay) if fusion else (image,)
    uids = tuple(one.source.series.uid for one in seen if one.source.series)
    if fusion is None:
        return contour(image.volume, protocol, **options).made_from(uids)
    moved = fusion.approved_rigid().volume(fusion.overlay.volume)
    return contour(moved, protocol, onto=image.volume, **options).made_from(uids, str(fusion))
