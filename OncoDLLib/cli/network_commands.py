"""The commands that face a planning system."""

import time
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from OncoDLLib.core.errors import OncoDLError

commands = typer.Typer()

_DESTINATION_HELP = "A name from the site settings, or AE_TITLE@host:port."
_POLL_S = 0.5


@commands.command()
def echo(to: Annotated[str, typer.Argument(metavar="DESTINATION", help=_DESTINATION_HELP)]) -> None:
    """Check that a DICOM destination answers."""
    from OncoDLLib.workflow.sending import check_connection
    from OncoDLLib.workflow.settings import Settings

    print(check_connection(to, Settings.of_this_site()))


@commands.command()
def send(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="DICOM files or folders.")],
    to: Annotated[str, typer.Option(metavar="DESTINATION", help=_DESTINATION_HELP)],
    unreviewed: Annotated[bool, typer.Option("--unreviewed", help="Send even what is labelled AI UNREVIEWED.")] = False,
) -> None:
    """Send DICOM to a destination, images first, and print what it confirmed."""
    from OncoDLLib.cli.cohort_commands import progress_bar
    from OncoDLLib.dicom.scan import files_under
    from OncoDLLib.workflow.images import dicom_folder
    from OncoDLLib.workflow.sending import send_files
    from OncoDLLib.workflow.settings import Settings

    files = []
    for path in paths:
        files += files_under(folder) if (folder := dicom_folder(path)) else [path]
    with progress_bar() as progress:
        receipt = send_files(files, to, Settings.of_this_site(), unreviewed=unreviewed, progress=progress)
    print(receipt)


@commands.command()
def listen(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="For DIR/received and DIR/results.")],
    watch: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Watch this folder, and open no port.")] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="AE_TITLE", help="A sender to accept.")] = None,
    port: Annotated[int | None, typer.Option(help="By default 11112.")] = None,
    address: Annotated[str | None, typer.Option(help="By default 127.0.0.1: this machine only.")] = None,
    quiet_seconds: Annotated[float | None, typer.Option(help="How long a series must be unchanged.")] = None,
) -> None:
    """Receive series, or watch a folder, and contour them by rule so that they wait ready for review."""
    from pydantic import ValidationError

    from OncoDLLib.core.record import problems_in
    from OncoDLLib.dicom.network import Receiver
    from OncoDLLib.workflow.settings import Settings
    from OncoDLLib.workflow.watcher import Watcher

    given = {"allowed_ae_titles": allow, "port": port, "address": address, "quiet_seconds": quiet_seconds}
    site = Settings.of_this_site().model_dump()
    site["listen"] |= {name: value for name, value in given.items() if value is not None}
    try:
        settings = Settings.model_validate(site)
    except ValidationError as error:
        raise OncoDLError(f"{problems_in(error)}.") from error

    with ExitStack() as running:
        if watch:
            watcher = Watcher(watch, out / "results", settings)
            print(f"Watching {watch}", flush=True)
        else:
            receiver = running.enter_context(closing(Receiver(out / "received", settings.listen, settings.ae_title)))
            (out / "received").mkdir(parents=True, exist_ok=True)
            watcher = Watcher(out / "received", out / "results", settings, receiver.unfinished_folders)
            print(f"Listening as {settings.ae_title} on {receiver.address} port {receiver.port}", flush=True)
        running.callback(watcher.close)
        while True:
            for folder, status in watcher.poll():
                print(f"{datetime.now():%Y-%m-%d %H:%M:%S} {status}: {folder}", flush=True)
            time.sleep(_POLL_S)


@commands.command()
def commission(
    out: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Write the phantoms here.")] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Check what the planning system exported.")
    ] = None,
) -> None:
    """Write a phantom in all eight patient positions, or check what came back from the planning system."""
    from OncoDLLib.workflow.commissioning import INSERTS, check_returned, write_phantoms

    if check and not out:
        findings = check_returned(check)
        print(*findings, sep="\n")
        if failed := sum(not finding.passed for finding in findings):
            raise OncoDLError(f"{failed} of {len(findings)} checks failed.")
        print(f"All {len(findings)} checks passed.")
    elif out and not check:
        print(*(f"Wrote {folder}" for folder in write_phantoms(out)), sep="\n")
        print(*(f"  {name}: {insert.volume_ml:g} mL" for name, insert in INSERTS.items()), sep="\n")
        print("Import them, export their structure sets again, then run: oncodl commission --check FOLDER")
    else:
        raise OncoDLError("Give --out to write the phantoms, or --check to check what came back.")
