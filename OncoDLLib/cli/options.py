"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib.core.errors import OncoDLError

PATH_HELP = "A DICOM folder, zip or DICOMDIR, or a NIfTI, NRRD or MHA file."

ImagePath = Annotated[Path, typer.Argument(metavar="PATH", help=PATH_HELP)]
CohortPath = Annotated[Path, typer.Argument(metavar="PATH", help="DICOM of any number of patients.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write into.")]
SeriesOption = Annotated[str | None, typer.Option(help="A series' UID, number, description or modality.")]
ModalityOption = Annotated[str | None, typer.Option(metavar="CT|MR|PT", help="What an image file shows.")]
ProtocolOption = Annotated[
    str, typer.Option(help="Which structures to make: hippocampus, whole-brain, gtv, lungs or kidneys.")
]
ModelOption = Annotated[str | None, typer.Option(help="A model's name, as oncodl models lists it, or its folder.")]
DeviceOption = Annotated[str, typer.Option(metavar="auto|cuda|mps|cpu", help="Where the model runs.")]
FormatOption = Annotated[str, typer.Option("--format", metavar="rtstruct|nifti|seg.nrrd|seg", help="What to write.")]
AddToOption = Annotated[
    Path | None, typer.Option(metavar="RTSTRUCT", help="Write a copy of this set, with ours added.")
]
KeyholesOption = Annotated[
    bool, typer.Option("--keyholes", help="Join holes to their outlines instead of nesting them.")
]
RegistrationOption = Annotated[Path | None, typer.Option(metavar="REG", help="A REG object that you have looked at.")]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="How many local processes.")]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
PrescriptionOption = Annotated[str | None, typer.Option(metavar='"30 Gy in 10"', help="If no RT Plan beside it says.")]
LimitsOption = Annotated[str, typer.Option(metavar="NAME|FILE", help="The scorecard.")]
SeedOption = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z", help="A point in the tumour, in LPS mm.")]
NotAtOption = Annotated[list[str] | None, typer.Option(metavar="X,Y,Z", help="A point to leave out of it.")]
MethodOption = Annotated[str, typer.Option(metavar="network|40%|suv2.5", help="How a PET lesion is contoured.")]
LoosenessOption = Annotated[float, typer.Option(min=-1, max=1, help="Of a seeded lesion; below 0 tightens it.")]
TablesOption = Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Outcomes and clinical values, by ID.")]
AcceptedOption = Annotated[bool, typer.Option("--accepted", help="Use the cases that were accepted here.")]
SuvOption = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A PET value, such as weight_kg=70.")]


def suv_values(written: list[str] | None) -> dict[str, str]:
    if malformed := [one for one in written or [] if "=" not in one]:
        raise OncoDLError(f"Write --suv {malformed[0]} as NAME=VALUE, such as weight_kg=70.")
    return {name.strip().lower(): value for name, _, value in (one.partition("=") for one in written or [])}
