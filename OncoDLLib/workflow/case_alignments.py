"""The registrations that a case keeps, and the structures that were made through them."""

import numpy as np

from OncoDLLib.core.rigid import Rigid
from OncoDLLib.workflow.case_format import RegistrationRecord
from OncoDLLib.workflow.fusion import Alignment, Fusion, known_alignment
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.states import reopen, with_dependants


def alignment_of(review: Review, overlay: Image) -> Alignment | None:
    """The one approved in this case, else what the files say, else one that still awaits approval."""
    known = known_alignment(overlay.source, review.image.source)
    for record in review.case.record.registrations:
        is_this_pair = (record.moving_image, record.fixed_image) == (overlay.fingerprint, review.image.fingerprint)
        if is_this_pair and (record.approved or not known):
            rigid = Rigid.of(np.array(record.rotation), np.array(record.translation_mm))
            return Alignment(rigid, record.origin, record.approved)
    return known


def save_alignment(review: Review, fusion: Fusion) -> None:
    """What was made through an earlier registration of the same images must then be accepted again."""
    case, rigid, records = review.case, fusion.alignment.rigid, review.records
    pair = fusion.overlay.fingerprint, review.image.fingerprint
    record = RegistrationRecord(
        moving_image=pair[0],
        fixed_image=pair[1],
        rotation=rigid.rotation.tolist(),
        translation_mm=rigid.translation_mm.tolist(),
        origin=fusion.alignment.origin,
        approved=fusion.alignment.approved,
    )
    for name in with_dependants(records, _made_through_another_alignment(review, fusion)):
        reopen(records, name)
    others = (one for one in case.record.registrations if (one.moving_image, one.fixed_image) != pair)
    update = {
        "structures": review.all_structures(records),
        "images": case.record.images | {one.fingerprint: case.add_image(one) for one in (fusion.overlay, review.image)},
        "registrations": (*others, record),
    }
    case.save(case.record.model_copy(update=update), "register", registration=record.model_dump(mode="json"))


def stale_flags(review: Review, fusion: Fusion | None) -> list[str]:
    names = _made_through_another_alignment(review, fusion) if fusion else []
    return [f"Made through a different registration than the one shown: {', '.join(names)}."] if names else []


def _made_through_another_alignment(review: Review, fusion: Fusion) -> list[str]:
    made_on = {name: one.model.drawn_on if one.model else one.spec.origin for name, one in review.records.items()}
    series = fusion.overlay.source.summary
    return [name for name, text in made_on.items() if series in text and not text.endswith(str(fusion))]
