"""oncodl contour."""

import re
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.markup import text_table
from OncoDLLib.tasks.gtv.request import LesionRequest, Method, Point
from OncoDLLib.tasks.gtv.uptake import UPTAKE_HEADINGS, uptake_cells
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import ExportOptions, export_structures, mask_paths
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.lesion_contouring import lesion_at
from OncoDLLib.workflow.lesions import pet_for, propose_at
from OncoDLLib.workflow.mask_folder import PROVENANCE_FILE, write_mask_folder
from OncoDLLib.workflow.planning import propose
from OncoDLLib.workflow.protocol import Proposal, Protocol, StructureSpec


def run_model(
    image: Image,
    fusion: Fusion | None,
    protocol: str,
    seeds: list[str] | None = None,
    not_at: list[str] | None = None,
    method: str = "network",
    looseness: float = 0,
    **options: object,
) -> Proposal:
    if (seeds or method != "network") and Protocol.named(protocol).task != "gtv":
        raise OncoDLError("--seed and --method are for --protocol gtv.")
    if not seeds:
        if not_at or looseness:
            raise OncoDLError("--not-at and --looseness need a --seed.")
        return propose(contour, image, fusion, protocol, method=Method.named(method), **options)
    inside_mm, outside_mm = (tuple(map(_point, texts)) for texts in (seeds, not_at or []))
    request, spec = LesionRequest(inside_mm, outside_mm, Method.named(method), looseness), StructureSpec.lesion(1)
    return propose_at(lesion_at, image, fusion, request, spec.renaming(spec.name, "GTVp"), **options)


def _point(text: str) -> Point:
    try:
        x, y, z = map(float, re.split(r"[,;\s]+", text.strip("()[] ")))
    except ValueError as error:
        raise OncoDLError(
            f"{text!r} is not a point. Write it in LPS millimetres, such as --seed=-12.5,30,104."
        ) from error
    return x, y, z


def write_proposal(
    image: Image, fusion: Fusion | None, proposal: Proposal, out: Path, how: ExportOptions, *, masks: bool = False
) -> None:
    only_masks = how.format_for(image) == "nifti" and not how.add_to
    if masks or only_masks:
        refuse_to_overwrite(*mask_paths(out, list(proposal.masks)), out / PROVENANCE_FILE)
    receipts = [] if only_masks else [export_structures(image, proposal.structures, out, how, reviewed=False)]
    if masks or only_masks:
        receipts.append(write_mask_folder(image, proposal, out))
    print(sum(receipts[1:], receipts[0]))
    print(f"Model: {proposal.model.title} ({proposal.model.device}).")
    for limit in dict.fromkeys(model.main_limit for model in proposal.models.values()):
        print(f"  {', '.join(name for name, one in proposal.models.items() if one.main_limit == limit)}: {limit}")
    if fusion:
        print(f"Drawn on {fusion}.")
    for flag in (*image.notes, *proposal.warnings):
        print(f"Warning: {flag}")
    if proposal.specs[0].is_tumour:
        rows = ([name, *uptake_cells(mask, pet_for(image, fusion))] for name, mask in proposal.masks.items())
        print(text_table(["Lesion", *UPTAKE_HEADINGS], rows))
