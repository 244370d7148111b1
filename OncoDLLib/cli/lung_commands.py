"""oncodl perfusion."""

from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib.cli import options

commands = typer.Typer()


@commands.command()
def perfusion(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH [PATH]", help="A 4DCT, or an inhale and an exhale CT.")],
    out: options.OutFolder,
    planning: Annotated[Path | None, typer.Option(metavar="PATH", help="The CT for the contours; else exhale.")] = None,
    series: options.SeriesOption = None,
    percentile: Annotated[float, typer.Option(min=1, max=99, help="The contour is the lung above it.")] = 50,
    dose: Annotated[Path | None, typer.Option(metavar="RTDOSE", help="For functional dose.")] = None,
    spect: Annotated[Path | None, typer.Option(metavar="PATH", help="Measured perfusion, to compare with.")] = None,
    registration: options.RegistrationOption = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Map synthetic lung perfusion and ventilation, and contour the well-perfused lung."""
    from OncoDLLib.cli.perfusion import write_perfusion

    write_perfusion(paths, out, planning, series, percentile, dose, spect, registration, model, device)
