"""oncodl contour."""

from pathlib import Path

from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.workflow.contouring import contour
from OncoDLLib.workflow.export import ExportOptions, export_structures, mask_paths
from OncoDLLib.workflow.fusion import Fusion
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.mask_folder import PROVENANCE_FILE, write_mask_folder
from OncoDLLib.workflow.planning import propose
from OncoDLLib.workflow.protocol import Proposal


def contour_to_folder(
    image: Image,
    fusion: Fusion | None,
    out: Path,
    protocol: str,
    how: ExportOptions,
    *,
    masks: bool = False,
    model: str | None = None,
    device: str = "auto",
) -> Proposal:
    proposal = propose(contour, image, fusion, protocol, model=model, device=device)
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
    return proposal
