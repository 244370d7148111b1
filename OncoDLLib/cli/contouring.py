"""oncodl contour."""

from pathlib import Path

from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import export_structures, mask_paths
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.mask_folder import PROVENANCE_FILE, write_mask_folder
from OncoDLLib.workflow.protocol import Proposal


def contour_to_folder(
    image: Image,
    out: Path,
    protocol: str,
    *,
    masks: bool = False,
    model: str | None = None,
    device: str = "auto",
    add_to: Path | None = None,
    keyholes: bool = False,
) -> Proposal:
    proposal = contour(image.volume, protocol, model=model, device=device)
    wants_masks, wants_rtstruct = masks or not image.source.series, image.source.series or add_to
    if wants_masks:
        refuse_to_overwrite(*mask_paths(out, list(proposal.masks)), out / PROVENANCE_FILE)
    receipts = []
    if wants_rtstruct:
        receipts.append(
            export_structures(image, proposal.structures, out, reviewed=False, add_to=add_to, keyholes=keyholes)
        )
    if wants_masks:
        receipts.append(write_mask_folder(image, proposal, out))
    print(sum(receipts[1:], receipts[0]))
    print(f"Model: {proposal.model.title} ({proposal.model.device}). {proposal.model.main_limit}")
    for flag in (*image.notes, *proposal.model.flags):
        print(f"Warning: {flag}")
    return proposal
