"""The words on the HPV and PFS models' cards."""

from collections.abc import Mapping, Sequence
from typing import Any

from OncoDLLib.training.clinical_cohort import Member
from OncoDLLib.training.validation import Validation

_RADCURE = (
    "RADCURE, from Princess Margaret Cancer Centre, Toronto (Welch, Kim, Hope, Huang and others; The Cancer Imaging "
    "Archive, doi:10.7937/J47W-NM11; CC BY 4.0), without its challenge test split. The tumour volumes are measurements "
    "of that collection published by Yadav, Routman and Foong, who state no licence or settings for them."
)
_PREPROCESSING = (
    "N is put into AJCC 7. Missing values are drawn 400 times from a latent class model of the training patients, and "
    "each draw is paired with one of 200 bootstrap fits; the interval is the middle 95 %. The terms, the penalty and "
    "the intervals of time were chosen on RADCURE's training patients, so its cross-validated figure is optimistic."
)
_LIMITS = {
    "hpv": (
        "It is no substitute for p16 or HPV testing.",
        "Where HPV is rarer than in the training cohort it predicts too high, unless the site sets its prevalence.",
    ),
    "pfs": (
        "It is for radiotherapy without prior surgery, and counts persistent disease, any recurrence and death "
        "from any cause.",
        "Chemotherapy marks who was fit and chosen for it. Changing it does not show what chemotherapy would do.",
    ),
}
_WHY_LOW_AT_MD_ANDERSON = {
    "hpv": "MD Anderson's coding matches its publisher's, but only a fifth of its patients were tested, and its few "
    "negative ones look like positive ones elsewhere: most never smoked, and have base-of-tongue tumours. Selective "
    "testing or false negatives would explain that; the table cannot tell which.",
    "pfs": "MD Anderson's table has no volume, ECOG or pack-years, and HPV for only a fifth. Its patients were "
    "selected for having scans after treatment, and among them N0 did worse than N2b, the reverse of Toronto.",
}


def card_texts(task: str, fitted_on: Sequence[Member], groups: Mapping[str, Validation]) -> dict[str, Any]:
    is_radcure, measure = all(one.cohort == "RADCURE" for one in fitted_on), "AUC" if task == "hpv" else "C"
    own, *others = (group.discrimination for group in groups.values())
    fitted = f"Fitted on {len(fitted_on):,} patients{' in Toronto' * is_radcure}"
    elsewhere = (
        f"{min(others):.2f} to {max(others):.2f} in {len(others)} test groups"
        if others
        else "never tested on other patients"
    )
    return {
        "name": f"OncoDL {task.upper()}",
        "version": "1" if is_radcure else "site",
        "inputs": ("the clinical form", "the volume of GTVp"),
        "preprocessing": _PREPROCESSING,
        "training_data": f"{len(fitted_on):,} patients of {_RADCURE if is_radcure else 'the site.'}",
        "licence": "CC BY 4.0" if is_radcure else "The site's",
        "main_limit": f"{fitted}: {measure} {own:.2f} cross-validated, and {elsewhere}.",
        "limits": (*_LIMITS[task], *[_WHY_LOW_AT_MD_ANDERSON[task]] * (is_radcure and "MDA, Houston" in groups)),
    }
