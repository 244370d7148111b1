"""Scoring a cohort's images with an outcome model."""

from collections.abc import Callable
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite, write_new_files
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.models.device import choose_device
from OncoDLLib.tasks.learned.fitted import Fitted
from OncoDLLib.tasks.learned.scores import score_of
from OncoDLLib.workflow.learning.answers import needs_of
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.outcomes.image_results import Reading
from OncoDLLib.workflow.outcomes.models import TableModel
from OncoDLLib.workflow.outcomes.scoring import Scored
from OncoDLLib.workflow.settings import site_bundle


def predict_cohort(
    task: str, cohort: Cohort, out: Path, model: str | Path, *, device: str = "auto", say: Callable[[str], None] = print
) -> Scored:
    """A row for each scan. One that cannot be scored keeps its place, with the cause."""
    refuse_to_overwrite(out)
    bundle, on = site_bundle(task, model), choose_device(device)
    if not (recipe := bundle.card.recipe) or recipe.task != task:
        raise OncoDLError(f"{bundle.card.title} does not predict {task} from images.")
    fitted, needs, name = Fitted.of(bundle), needs_of(bundle.card), "risk" if task == "pfs" else "probability"
    rows: list[list[object]] = []
    for subject in cohort.subjects(task, needs, recipe.clinical, say):
        try:
            study = subject.load(needs)
            reading = Reading.of(task, score_of(study, bundle, on)[0], fitted, study.values)
            rows.append([subject.patient, *reading.chance, " ".join(reading.missing), subject.title, ""])
        except OncoDLError as error:
            rows.append([subject.patient, "", "", "", "", subject.title, str(error)])
    refusals = [f"{row[-2]}: {row[-1]}" for row in rows if row[-1]]
    if len(refusals) == len(rows):
        raise OncoDLError("\n".join(["No scan can be scored.", *refusals[:10]]))
    headings = ["patient_id", name, f"{name}_low", f"{name}_high", "missing", "scan", "not_scored"]
    write_new_files({out: encode_csv([headings, *rows])})
    return Scored(str(TableModel(bundle.card, fitted)), len(rows) - len(refusals), refusals, [])
