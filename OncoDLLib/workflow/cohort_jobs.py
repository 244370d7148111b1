"""What is done to one patient of a cohort, in a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.core.files import safe_name
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.scan import scan_files
from OncoDLLib.workflow.convert import ConvertOptions, convert_contents
from OncoDLLib.workflow.export import ExportOptions, Receipt, export_structures
from OncoDLLib.workflow.images import sources_in
from OncoDLLib.workflow.planning import open_for_contouring, propose
from OncoDLLib.workflow.review import Review


@dataclass(frozen=True)
class ContourOptions:
    protocol: str = "hippocampus"
    series: str | None = None
    modality: str | None = None
    model: str | None = None
    device: str = "auto"
    keyholes: bool = False


@dataclass(frozen=True)
class Outcome:
    failures: list[str]
    notes: list[str]


def run_patient(
    files: Sequence[Path], out: Path, options: ConvertOptions | ContourOptions, progress: Progress = no_progress
) -> Outcome:
    """Never raises: one bad patient must stop nothing."""
    outcome = Outcome([], [])
    try:
        for result in _results(files, out, options):
            if isinstance(result, Receipt):
                outcome.notes.extend(result.notes)
            else:
                outcome.failures.append(str(result))
    except Exception as error:
        outcome.failures.append(plain_message(error))
    return outcome


def _results(
    files: Sequence[Path], out: Path, options: ConvertOptions | ContourOptions
) -> Iterator[Receipt | OncoDLError]:
    contents = scan_files(files)
    if isinstance(options, ConvertOptions):
        yield from convert_contents(contents, out, options)
        return
    from OncoDLLib.workflow.contouring import contour

    if not (sources := sources_in(contents)):
        raise OncoDLError("There is no 3D image.")
    image, fusion = open_for_contouring(sources, series=options.series, modality=options.modality)
    proposal = propose(partial(contour, model=options.model, device=options.device), image, fusion, options.protocol)
    with Review(image) as review:
        if not review.records:  # what someone has begun to review stays as it is
            review.propose(proposal)
    folder = out / safe_name(image.source.patient.id)
    receipt = export_structures(
        image, proposal.structures, folder, ExportOptions(keyholes=options.keyholes), reviewed=False
    )
    yield Receipt(receipt.source, receipt.files, receipt.volumes_ml, [*image.notes, *proposal.model.flags])
