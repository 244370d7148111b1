"""oncodl demo, where there is no window."""

from itertools import count
from pathlib import Path

from OncoDLLib.cli.contouring import run_model, write_proposal
from OncoDLLib.core.files import write_new_files
from OncoDLLib.workflow.demo import write_demo_patient
from OncoDLLib.workflow.export import ExportOptions
from OncoDLLib.workflow.images import open_image
from OncoDLLib.workflow.picture import picture_png


def run_demo_without_window(parent: Path) -> None:
    names = ("oncodl-demo" if number == 1 else f"oncodl-demo-{number}" for number in count(1))
    folder = next(parent / name for name in names if not (parent / name).exists())
    image = open_image(write_demo_patient(folder / "CT"))
    print(f"Wrote a simulated CT to {folder / 'CT'}")
    write_proposal(image, None, proposal := run_model(image, None, "hippocampus"), folder, ExportOptions())
    picture = folder / "contours.png"
    write_new_files({picture: picture_png(image.volume, proposal.structures, "Simulated CT. Unreviewed AI contours.")})
    print(f"Wrote {picture}")
