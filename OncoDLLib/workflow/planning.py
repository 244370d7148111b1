"""Which image a protocol's structures belong on, and which one the model looks at."""

from collections.abc import Callable, Sequence
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.fusion import SHARED_COORDINATES, Alignment, Fusion, alignment_from_file, known_alignment
from OncoDLLib.workflow.images import FILE_MODALITIES, Image, Source, open_image, pick_source
from OncoDLLib.workflow.lesions import pet_for
from OncoDLLib.workflow.protocol import Proposal, Protocol


def open_for_contouring(
    sources: Sequence[Source],
    protocol: str = "hippocampus",
    *,
    series: str | None = None,
    modality: str | None = None,
    contour_on: str | None = None,
    registration: Path | None = None,
    suv_values: dict[str, str] | None = None,
) -> tuple[Image, Fusion | None]:
    """With one CT and one MR that are known to be aligned, and no choice made, the MR is contoured for the CT.

    A protocol on PET always takes the PET: for the CT if there is one, else for itself.
    """
    if not (kind := Protocol.named(protocol).overlay):
        if contour_on or registration:
            raise OncoDLError(f"The protocol {protocol} looks at the CT alone.")
        return pick_source(sources, series=series, modality=modality or "CT").load(), None
    if sources[0].key in FILE_MODALITIES:
        return _open_files(sources, kind, modality, contour_on)
    cts, overlays = ([one for one in sources if one.series and one.modality == wanted] for wanted in ("CT", kind))
    if kind == "PT":
        target = pick_source(
            sources if series or modality else cts or overlays or sources, series=series, modality=modality
        )
        if target.modality == "PT" or not overlays:
            return target.load(suv_values), None
        series, modality, contour_on = target.key, None, contour_on or kind
    elif (
        len(cts) == len(overlays) == 1
        and cts[0].patient.id == overlays[0].patient.id
        and not (contour_on or series or modality)
    ):
        known = known_alignment(overlays[0], cts[0])
        contour_on = overlays[0].key if known and known.approved else None
    if not (contour_on or registration):
        return pick_source(sources, series=series, modality=modality).load(), None

    overlay = pick_source(sources, series=contour_on or kind, option="--contour-on")
    target = pick_source([one for one in sources if one is not overlay] or sources, series=series, modality=modality)
    alignment = reviewed_alignment(overlay, target, registration)
    return target.load(), Fusion(overlay.load(suv_values), alignment)


def reviewed_alignment(overlay: Source, target: Source, registration: Path | None) -> Alignment:
    alignment = alignment_from_file(registration, overlay, target) if registration else known_alignment(overlay, target)
    if not (alignment and alignment.approved):
        found = (
            f"is aligned only by {alignment}" if alignment else "is in another frame of reference, with no REG object"
        )
        raise OncoDLError(
            f"{overlay.summary} {found}. Run oncodl register, look at its picture, then add --registration FILE."
        )
    return alignment


def _open_files(
    sources: Sequence[Source], kind: str, modality: str | None, other_file: str | None
) -> tuple[Image, Fusion | None]:
    """Image files name no frame of reference, so giving two says that they are aligned."""
    assumed = "CT" if other_file else kind if kind == "PT" else None
    image = pick_source(sources, modality=modality or assumed).load()
    if not other_file:
        return image, None
    return image, Fusion(open_image(other_file, modality=kind), SHARED_COORDINATES)


def propose(
    contour: Callable[..., Proposal], image: Image, fusion: Fusion | None, protocol: str, **options: object
) -> Proposal:
    """contour is contouring.contour, or a worker's call to it."""
    if Protocol.named(protocol).overlay == "PT":
        seen = pet_for(image, fusion)
    else:
        seen = fusion.approved_rigid().volume(fusion.overlay.volume) if fusion else image.volume
    return contour(seen, protocol, onto=image.volume if fusion else None, **options).made_from(image, fusion)
