"""The commands and their options. Each imports what it needs as it runs, so that --help is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib import DISCLAIMER, __version__
from OncoDLLib.core.errors import OncoDLError, plain_message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

ImagePath = Annotated[Path, typer.Argument(metavar="PATH", help="A DICOM folder, or a NIfTI, NRRD or MHA file.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write into.")]
SeriesOption = Annotated[str | None, typer.Option(help="UID, number or description, where PATH has several series.")]
ModalityOption = Annotated[str | None, typer.Option(metavar="CT|MR", help="What an image file shows.")]
AddToOption = Annotated[
    Path | None, typer.Option(metavar="RTSTRUCT", help="Write a copy of this set, with ours added.")
]
KeyholesOption = Annotated[
    bool, typer.Option("--keyholes", help="Join holes to their outlines instead of nesting them.")
]


@app.callback(
    invoke_without_command=True, help=f"Radiotherapy contouring. With no command, opens the app. {DISCLAIMER}"
)
def _without_command(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    if version:
        print(f"OncoDL {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        open_app()


@app.command("open")
def open_app(
    path: Annotated[Path | None, typer.Argument(help="A DICOM folder, or a NIfTI, NRRD or MHA file.")] = None,
    series: SeriesOption = None,
    modality: ModalityOption = None,
) -> None:
    """Open the desktop app."""
    from OncoDLLib.hosts.desktop.launch import launch
    from OncoDLLib.workflow.images import choose_source

    launch(choose_source(path, series=series, modality=modality) if path and (series or modality) else path)


@app.command()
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


@app.command()
def inspect(path: ImagePath) -> None:
    """List the patients, series and structure sets in a folder, and their problems."""
    from OncoDLLib.cli.inspection import describe

    print("\n".join(describe(path)))


@app.command()
def contour(
    path: ImagePath,
    out: OutFolder,
    protocol: Annotated[str, typer.Option(help="Which structures to make.")] = "hippocampus",
    masks: Annotated[bool, typer.Option("--masks", help="For DICOM, write NIfTI masks beside the RTSTRUCT.")] = False,
    series: SeriesOption = None,
    modality: ModalityOption = None,
    model: Annotated[str | None, typer.Option(help="A shipped model's name, or a bundle's folder.")] = None,
    device: Annotated[str, typer.Option(metavar="auto|cuda|mps|cpu", help="Where the model runs.")] = "auto",
    add_to: AddToOption = None,
    keyholes: KeyholesOption = False,
) -> None:
    """Contour an image: an RTSTRUCT labelled AI UNREVIEWED for DICOM, NIfTI masks for a file."""
    from OncoDLLib.cli.contouring import contour_to_folder
    from OncoDLLib.workflow.images import open_image

    image = open_image(path, series=series, modality=modality)
    contour_to_folder(image, out, protocol, masks=masks, model=model, device=device, add_to=add_to, keyholes=keyholes)


@app.command()
def export(
    path: ImagePath,
    out: OutFolder,
    masks: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Mask files, each named for its structure.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="State that you have reviewed these masks.")] = False,
    series: SeriesOption = None,
    modality: ModalityOption = None,
    add_to: AddToOption = None,
    keyholes: KeyholesOption = False,
) -> None:
    """Write an RTSTRUCT from a folder of masks, or without --masks from what was accepted in the app."""
    from OncoDLLib.workflow.export import export_structures
    from OncoDLLib.workflow.images import open_image
    from OncoDLLib.workflow.mask_folder import read_mask_folder
    from OncoDLLib.workflow.review import Review

    image = open_image(path, series=series, modality=modality)
    if masks is None:
        with Review(image) as review:
            print(review.export(out, add_to=add_to, keyholes=keyholes))
        return
    if image.source.series is None:
        raise OncoDLError("An RTSTRUCT refers to DICOM slices. Give the DICOM folder that the masks belong to.")
    structures, notes = read_mask_folder(masks, image)
    print(
        export_structures(image, structures, out, reviewed=accept, add_to=add_to, keyholes=keyholes), *notes, sep="\n"
    )


@app.command()
def convert(path: ImagePath, out: OutFolder, series: SeriesOption = None) -> None:
    """Write each DICOM series as NIfTI, with a mask for each structure drawn on it."""
    from OncoDLLib.workflow.convert import convert_to_nifti

    for receipt in convert_to_nifti(path, out, series=series):
        print(receipt)


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="oncodl")
    except (OncoDLError, OSError) as error:
        sys.exit(f"oncodl: {plain_message(error)}")
