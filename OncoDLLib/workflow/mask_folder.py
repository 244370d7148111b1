"""A folder of mask files, for editing in another program and exporting afterwards."""

from pathlib import Path

import numpy as np
from pydantic import Field, ValidationError

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.record import Record
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Structure
from OncoDLLib.workflow.export import Receipt, export_masks
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.protocol import ModelUse, Proposal, Protocol, StructureSpec, tumour_conflict

_MAPS = ("perfusion.nii.gz", "ventilation.nii.gz")  # which oncodl perfusion writes beside its masks
PROVENANCE_FILE = "oncodl.json"
_OFF_LATTICE_VOXELS = 0.05


class _Provenance(Record):
    format_version: int = 1
    image: str
    model: ModelUse
    specs: tuple[StructureSpec, ...]
    digests: dict[str, str]
    models: dict[str, ModelUse] = Field(default_factory=dict)


def write_mask_folder(image: Image, proposal: Proposal, folder: Path) -> Receipt:
    """The masks, and a note of the image and model that they come from."""
    digests = {name: mask.digest() for name, mask in proposal.masks.items() if not mask.is_empty}
    provenance = _Provenance(
        image=image.fingerprint, model=proposal.model, specs=proposal.specs, digests=digests, models=proposal.models
    )
    note = {folder / PROVENANCE_FILE: provenance.model_dump_json(indent=2).encode()}
    return export_masks(image, proposal.structures_to_edit, folder, note)


def read_mask_folder(folder: Path, image: Image) -> tuple[list[Structure], list[str]]:
    """The structures, named after their files, and notes. Those derived from an edited mask are made again."""
    masks, notes = _read_masks(folder, image), []
    provenance = _read_provenance(folder / PROVENANCE_FILE, image)
    specs = {spec.name.casefold(): spec for spec in (provenance.specs if provenance else Protocol.known_structures())}
    digests = provenance.digests if provenance else {}
    edited = {name for name, mask in masks.items() if digests.get(name) != mask.digest()}
    for spec in provenance.specs if provenance else ():
        if spec.recipe and spec.name in masks and edited.intersection(spec.sources):
            if spec.name in edited or not masks.keys() >= set(spec.sources):
                _refuse_unless_derived(spec, masks)
            masks[spec.name] = spec.recipe.apply(masks)
            edited.add(spec.name)
            notes.append(f"{spec.name} was made again from the edited masks.")
    structures = []
    own_specs = {
        name: specs.get(name.casefold()) or StructureSpec.named(name, number) for number, name in enumerate(masks)
    }
    for name, mask in masks.items():
        spec = own_specs[name]
        if provenance and (conflict := tumour_conflict(spec, own_specs.values(), masks)):
            raise OncoDLError(f"{conflict} Correct the masks, or remove {name}.")
        model = provenance.models.get(name, provenance.model) if provenance and name in digests else None
        # A recipe describes only a mask that we know to have followed it.
        follows = model and spec.recipe and (name not in edited or _follows(spec, masks))
        spec = spec.model_copy(update={"name": name, "recipe": spec.recipe if follows else None})
        if mask.is_empty:
            notes.append(f"Left out: {name} (empty).")
        else:
            structures.append(spec.structure(mask, model, edited=name in edited))
    return structures, notes


def read_mask_file(path: Path, image: Image) -> Mask:
    if not image_suffix(path):
        raise OncoDLError(f"{path.name} is not a NIfTI, NRRD or MHA mask.")
    return _read_mask(path, RegularView(image.volume.grid))


def _follows(spec: StructureSpec, masks: dict[str, Mask]) -> bool:
    recipe = spec.recipe
    return (
        recipe is not None and masks.keys() >= set(recipe.sources) and recipe.apply(masks).same_voxels(masks[spec.name])
    )


def _refuse_unless_derived(spec: StructureSpec, masks: dict[str, Mask]) -> None:
    if not _follows(spec, masks):
        raise OncoDLError(
            f"{spec.name} is made from {spec.recipe}, but cannot follow their edits: it was edited too, or one is "
            f"missing. Restore it, or delete {PROVENANCE_FILE} to export the masks as they are."
        )


def _read_masks(folder: Path, image: Image) -> dict[str, Mask]:
    paths = [path for path in sorted(folder.iterdir()) if image_suffix(path) and not path.name.startswith(".")]
    paths = [path for path in paths if path.name not in _MAPS]
    if not paths:
        raise OncoDLError(f"{folder} holds no NIfTI, NRRD or MHA masks.")
    view = RegularView(image.volume.grid)
    masks = {path.name[: -len(image_suffix(path))].removesuffix(".seg"): _read_mask(path, view) for path in paths}
    if len(masks) < len(paths):
        raise OncoDLError(f"{folder} holds one structure in two formats. Keep only the file that is meant.")
    return masks


def _read_mask(path: Path, view: RegularView) -> Mask:
    volume = read_image_file(path)
    drawn = Mask.of(volume.grid, volume.voxels)
    values = volume.voxels[drawn.box][drawn.voxels]
    if values.size and values.min() != values.max():
        raise OncoDLError(f"{path.name} holds several values, so it is not a mask. Give one file for each structure.")
    if (native := _on_lattice(drawn, view.native, path)) is not None:
        return native
    if (shown := _on_lattice(drawn, view.grid, path)) is None:
        raise OncoDLError(f"{path.name} is not on the grid of the images. Check that it belongs to this series.")
    native = view.native_mask(shown)
    if not view.mask(native).same_voxels(shown):
        raise OncoDLError(
            f"{path.name} differs between slices that repeat one slice of this tilted or uneven series. "
            "Make them alike, or edit in the OncoDL window."
        )
    return native


def _on_lattice(drawn: Mask, grid: Grid, path: Path) -> Mask | None:
    """The mask on a grid with the same voxel centres, in any axis order and however cropped; else None."""
    probes = np.array([(0, 0, 0), *np.eye(3, dtype=int), *(np.eye(3, dtype=int) * (np.array(drawn.grid.shape) - 1))])
    found = grid.to_index(drawn.grid.to_patient(probes))
    origin, steps = np.rint(found[0]).astype(int), np.rint(found[1:4] - found[0]).astype(int)
    if not np.array_equal(steps @ steps.T, np.eye(3)) or not grid.is_even:
        return None
    if np.abs(origin + probes @ steps - found).max() > _OFF_LATTICE_VOXELS:
        return None
    if drawn.is_empty:
        return Mask.empty(grid)
    ends = origin + np.array([drawn.start, drawn.start + drawn.voxels.shape - 1]) @ steps
    if ends.min() < 0 or (ends >= grid.shape).any():
        raise OncoDLError(f"{path.name} reaches outside the images. Check that it belongs to this series.")
    voxels = np.flip(drawn.voxels, tuple(np.flatnonzero(steps.sum(1) < 0))).transpose(np.abs(steps).argmax(0))
    return Mask.of(grid, voxels, ends.min(0))


def _read_provenance(path: Path, image: Image) -> _Provenance | None:
    if not path.exists():
        return None
    try:
        provenance = _Provenance.model_validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeError) as error:
        raise OncoDLError(f"{path} is damaged. Delete it to export the masks without their model's name.") from error
    if provenance.image != image.fingerprint:
        raise OncoDLError(
            f"The masks in {path.parent} were made on another image than {image.source}. Open that image, or delete "
            f"{path.name} if this is the same scan in another format."
        )
    return provenance
