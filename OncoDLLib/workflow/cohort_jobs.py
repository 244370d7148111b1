"""What is done to one patient of a cohort, in a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.core.files import safe_name
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.scan import Contents, scan_files
from OncoDLLib.workflow.export import ExportOptions, Receipt, export_structures
from OncoDLLib.workflow.images import sources_in
from OncoDLLib.workflow.planning import open_for_contouring, propose
from OncoDLLib.workflow.review import Review


class PatientJob(Protocol):
    """Its repr tells a resumed run whether the job is the same."""

    def results(self, contents: Contents, out: Path) -> Iterator[Receipt | OncoDLError]: ...


@dataclass(frozen=True)
class ContourOptions:
    protocol: str = "hippocampus"
    series: str | None = None
    modality: str | None = None
    model: str | None = None
    device: str = "auto"
    keyholes: bool = False

    def results(self, contents: Contents, out: Path) -> Iterator[Receipt | OncoDLError]:
        from OncoDLLib.workflow.contouring import contour

        if not (sources := sources_in(contents)):
            raise OncoDLError("There is no 3D image.")
        image, fusion = open_for_contouring(sources, self.protocol, series=self.series, modality=self.modality)
        proposal = propose(partial(contour, model=self.model, device=self.device), image, fusion, self.protocol)
        with Review(image) as review:
            review.enlist(sources)
            if not review.records:  # what someone has begun to review stays as it is
                review.propose(proposal)
        folder = out / safe_name(image.source.patient.id)
        receipt = export_structures(
            image, proposal.structures, folder, ExportOptions(keyholes=self.keyholes), reviewed=False
        )
        yield Receipt(receipt.source, receipt.files, receipt.volumes_ml, [*image.notes, *proposal.warnings])


@dataclass(frozen=True)
class Outcome:
    failures: list[str]
    notes: list[str]


def run_patient(files: Sequence[Path], out: Path, options: PatientJob, progress: Progress = no_progress) -> Outcome:
    """Never raises: one bad patient must stop nothing."""
    outcome = Outcome([], [])
    try:
        for result in options.results(scan_files(files), out):
            if isinstance(result, Receipt):
                outcome.notes.extend(result.notes)
            else:
                outcome.failures.append(str(result))
    except Exception as error:
        outcome.failures.append(plain_message(error))
    return outcome
