"""The oncodl command. Each command imports what it needs as it runs, so that --help is instant."""

import atexit
import gc
import locale
import sys
from typing import Annotated

import typer

from OncoDLLib import DISCLAIMER, __version__
from OncoDLLib.cli import (
    cohort_commands,
    lung_commands,
    model_commands,
    network_commands,
    patient_commands,
    qa_commands,
    review_commands,
    training_commands,
)
from OncoDLLib.core.errors import OncoDLError, plain_message

_IN_HELP_ORDER = (
    patient_commands,
    lung_commands,
    review_commands,
    qa_commands,
    cohort_commands,
    network_commands,
    model_commands,
    training_commands,
)
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in _IN_HELP_ORDER:
    app.add_typer(module.commands)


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
        patient_commands.open_app()


def main() -> None:
    # Loading torch makes many lasting objects, and searching them for cycles, then again at exit, is slow.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if sys.platform == "win32":  # so that ITK can open a path in any alphabet
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
    try:
        app(prog_name="oncodl")
    except (OncoDLError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"oncodl: {plain_message(error)}")
    except MemoryError:
        sys.exit("oncodl: There is not enough memory for this image.")
