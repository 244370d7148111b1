"""The commands that work on one patient."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from OncoDLLib.cli import options
from OncoDLLib.core.errors import OncoDLError

if TYPE_CHECKING:
    from OncoDLLib.workflow.export import ExportOptions

commands = typer.Typer()


@commands.command("open")
def open_app(
    path: Annotated[Path | None, typer.Argument(help=options.PATH_HELP)] = None,
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
) -> None:
    """Open the desktop app."""
    from OncoDLLib.hosts.desktop.launch import launch

    launch(path, series=series, modality=modality)


@commands.command()
def demo(
    no_window: Annotated[bool, typer.Option("--no-window", help="Write files, as is done with no display.")] = False,
) -> None:
    """Simulate a sample patient and open it; with no display, contour it into the working folder."""
    from OncoDLLib.hosts.desktop.launch import launch, why_no_window

    if reason := "--no-window was given." if no_window else why_no_window():
        from OncoDLLib.cli.demo import run_demo_without_window

        print(f"{reason} Writing the demo as files.")
        run_demo_without_window(Path.cwd())
    else:
        launch(demo=True)


@commands.command()
def inspect(path: options.ImagePath, suv: options.SuvOption = None) -> None:
    """List the patients, series, structure sets and registrations, and their problems."""
    from OncoDLLib.cli.inspection import describe

    print("\n".join(describe(path, options.suv_values(suv))))


@commands.command()
def contour(
    path: options.ImagePath,
    out: options.OutFolder,
    protocol: options.ProtocolOption = "hippocampus",
    masks: Annotated[bool, typer.Option("--masks", help="For DICOM, write NIfTI masks beside the RTSTRUCT.")] = False,
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
    contour_on: Annotated[
        str | None, typer.Option(help="The MR or PET that the model looks at: a series, or a file.")
    ] = None,
    registration: options.RegistrationOption = None,
    seed: options.SeedOption = None,
    not_at: options.NotAtOption = None,
    method: options.MethodOption = "network",
    looseness: options.LoosenessOption = 0,
    suv: options.SuvOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    file_format: options.FormatOption = "rtstruct",
    add_to: options.AddToOption = None,
    keyholes: options.KeyholesOption = False,
) -> None:
    """Contour an image: an RTSTRUCT labelled AI UNREVIEWED for DICOM, NIfTI masks for a file."""
    from OncoDLLib.cli.contouring import run_model, write_proposal
    from OncoDLLib.workflow.images import find_sources
    from OncoDLLib.workflow.planning import open_for_contouring

    how = _export_options(file_format, add_to, keyholes)
    image, fusion = open_for_contouring(
        find_sources(path),
        protocol,
        series=series,
        modality=modality,
        contour_on=contour_on,
        registration=registration,
        suv_values=options.suv_values(suv),
    )
    proposal = run_model(image, fusion, protocol, seed, not_at, method, looseness, model=model, device=device)
    write_proposal(image, fusion, proposal, out, how, masks=masks)


@commands.command()
def register(
    path: options.ImagePath,
    out: options.OutFolder,
    moving: Annotated[str, typer.Option(help="The series to align: UID, number, description or modality.")] = "MR",
    fixed: Annotated[str, typer.Option(help="The series to align it to.")] = "CT",
) -> None:
    """Register two series rigidly, and write an unreviewed REG object and a picture to judge it by."""
    from OncoDLLib.core.alignment import align
    from OncoDLLib.core.files import write_new_files
    from OncoDLLib.workflow.export import export_registration
    from OncoDLLib.workflow.fusion import COMPUTED, Alignment, Fusion, refuse_other_patient
    from OncoDLLib.workflow.images import find_sources, pick_source
    from OncoDLLib.workflow.picture import fusion_png

    sources = find_sources(path)
    pair = pick_source(sources, series=moving, option="--moving"), pick_source(sources, series=fixed, option="--fixed")
    refuse_other_patient(*pair)
    overlay, image = (source.load() for source in pair)
    fusion = Fusion(overlay, Alignment(align(overlay.volume, image.volume), COMPUTED, approved=False))
    receipt = export_registration(image, fusion, out)
    write_new_files({(picture := receipt.files[0].with_suffix(".png")): fusion_png(image.volume, fusion.volume)})
    print(f"{receipt}\nLook at {picture}. If it is right, use it with: --registration {receipt.files[0]}")


@commands.command()
def export(
    path: options.ImagePath,
    out: options.OutFolder,
    masks: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Mask files, each named for its structure.")
    ] = None,
    structures: Annotated[
        Path | None, typer.Option(metavar="RTSTRUCT", help="A set on this or an aligned series.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="State that you have reviewed these structures.")] = False,
    series: options.SeriesOption = None,
    modality: options.ModalityOption = None,
    registration: options.RegistrationOption = None,
    file_format: options.FormatOption = "rtstruct",
    add_to: options.AddToOption = None,
    keyholes: options.KeyholesOption = False,
) -> None:
    """Write an RTSTRUCT from masks, from another series' structure set, or from what was accepted in the app."""
    from OncoDLLib.workflow.export import export_structures
    from OncoDLLib.workflow.images import find_sources, pick_source
    from OncoDLLib.workflow.mask_folder import read_mask_folder
    from OncoDLLib.workflow.review import Review
    from OncoDLLib.workflow.transfer import transfer_structures

    how, sources = _export_options(file_format, add_to, keyholes), find_sources(path)
    image = pick_source(sources, series=series, modality=modality).load()
    if masks and structures:
        raise OncoDLError("Give --masks or --structures, not both.")
    if masks:
        if image.source.series is None and how.file_format == "rtstruct":
            raise OncoDLError("An RTSTRUCT refers to DICOM slices. Give the DICOM folder that the masks belong to.")
        found, notes = read_mask_folder(masks, image)
    elif structures:
        found, notes = transfer_structures(structures, sources, image, registration)
    else:
        with Review(image) as review:
            print(review.export(out, how))
        return
    print(export_structures(image, found, out, how, reviewed=accept), *notes, sep="\n")


def _export_options(file_format: str, add_to: Path | None, keyholes: bool) -> ExportOptions:
    from OncoDLLib.workflow.export import ExportOptions
    from OncoDLLib.workflow.settings import Settings

    return ExportOptions(file_format.lower().lstrip("."), add_to, keyholes or Settings.of_this_site().keyholes)
