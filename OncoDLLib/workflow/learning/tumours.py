"""A cohort's tumours, for training the click network from scratch."""

from collections.abc import Callable, Sequence

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.training.learners.fine_tuning import LesionTuner
from OncoDLLib.training.lesion_patches import Tumour
from OncoDLLib.workflow.learning.cohorts import Cohort, patients_named


def tumours_by_patient(
    cohort: Cohort, leave_out: Sequence[str] = (), say: Callable[[str], None] = print
) -> list[list[Tumour]]:
    subjects, patients = cohort.subjects("gtv", LesionTuner.needs, (), say), dict[str, list[Tumour]]()
    left_out = patients_named(leave_out, subjects)
    for subject in (one for one in subjects if one.patient not in left_out):
        try:
            tumour = Tumour.of(subject.load(LesionTuner.needs))
            patients.setdefault(subject.patient, []).append(tumour)
        except OncoDLError as error:
            say(f"Left out {subject.title}: {error}")
    return list(patients.values())
