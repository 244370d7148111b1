"""A review's lesions: the PET that they are on, clicking on them, and saying what each is."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.gtv.request import LesionRequest
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.protocol import Proposal, StructureSpec
from OncoDLLib.workflow.review import Review

KINDS = ("GTVp", "GTVn", "physiological")


def pet_for(image: Image, fusion: Fusion | None) -> Volume:
    """In SUV, in the image's frame of reference."""
    pet = fusion.overlay if fusion and image.volume.modality != "PT" else image
    if pet.volume.modality != "PT":
        raise OncoDLError("Tumours are contoured on a PET. Open one, or lay it over the CT.")
    if pet.suv_problem:
        raise OncoDLError(str(pet.suv_problem))
    return fusion.approved_rigid().volume(pet.volume) if fusion and pet is not image else pet.volume


def propose_at(
    lesion_at: Callable[..., Proposal],
    image: Image,
    fusion: Fusion | None,
    request: LesionRequest,
    spec: StructureSpec,
    **options: object,
) -> Proposal:
    """lesion_at is lesion_contouring.lesion_at, or a worker's call to it. Points are in the image's frame."""
    proposal = lesion_at(request.surroundings(pet_for(image, fusion)), image.volume.grid, request, spec, **options)
    return proposal.made_from(image, fusion if image.volume.modality != "PT" else None)


def take_proposal(review: Review, proposal: Proposal) -> None:
    """Any protocol's."""
    (_take_lesions if proposal.specs[0].is_unmarked else Review.propose)(review, proposal)


def _take_lesions(review: Review, proposal: Proposal) -> None:
    """In place of every lesion that is still unmarked. Those that were marked stay, and are not proposed again."""
    marked = [
        review.masks[name] for name, one in review.records.items() if one.spec.is_tumour and not one.spec.is_unmarked
    ]
    new = [
        spec.name
        for spec in proposal.specs
        if all((proposal.masks[spec.name] & one).volume_ml < proposal.masks[spec.name].volume_ml / 2 for one in marked)
    ]
    if not new:
        raise OncoDLError("No lesion was found beyond those that are marked.")
    for name in [name for name, one in review.records.items() if one.spec.is_unmarked and name not in new]:
        review.delete(name)
    review.propose(replace(proposal, specs=tuple(spec for spec in proposal.specs if spec.name in new)))


def new_lesion(review: Review) -> StructureSpec:
    taken = {name.casefold() for name in review.records}
    first = 1 + sum(record.spec.is_tumour for record in review.records.values())  # so that its colour is new
    return next(spec for spec in map(StructureSpec.lesion, count(first)) if spec.name.casefold() not in taken)


def mark(review: Review, name: str, kind: str) -> str:
    """Name it as the primary or a node, or reject it as normal uptake. Returns its name."""
    if not (kind := next((one for one in KINDS if one.lower() == kind.lower()), "")):
        raise OncoDLError(f"A lesion is marked as one of: {', '.join(KINDS)}.")
    if review.structure(name).roi_type != "GTV":
        raise OncoDLError(f"{name} is not a lesion.")
    if kind == "physiological":
        review.reject(name)
        review.annotate(name, comment=review.records[name].comment or "Physiological uptake")
        return name
    taken = {one.casefold() for one in review.records if one != name}
    names = (kind + (str(number) if number > 1 else "") for number in count(1))
    return review.rename(name, next(one for one in names if one.casefold() not in taken))


def primary_names(review: Review) -> list[str]:
    return [name for name in review.names_kept if name.lower().startswith("gtvp") and not review.masks[name].is_empty]
