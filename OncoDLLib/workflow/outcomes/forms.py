"""The clinical forms that a case can have."""

from OncoDLLib.workflow.outcomes.case_forms import CaseForm
from OncoDLLib.workflow.outcomes.head_neck_case import HEAD_AND_NECK
from OncoDLLib.workflow.outcomes.renal_case import RENAL
from OncoDLLib.workflow.review import Review

FORMS = {form.name: form for form in (HEAD_AND_NECK, RENAL)}


def forms_begun(review: Review) -> list[CaseForm]:
    return [form for form in FORMS.values() if any(review.entered(form.name).values())]
