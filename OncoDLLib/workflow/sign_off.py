"""Signing a review: who stands behind which contours, made from what, and how much they changed."""

import getpass
from datetime import UTC, datetime

from OncoDLLib.contours.metrics import added_path_length_mm, dice
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.workflow.case_format import SignedStructure, SignOff
from OncoDLLib.workflow.review import Review


def sign(review: Review, reviewer: str = "") -> SignOff:
    """Every structure must be accepted or rejected. Any later change to them voids it, and the history keeps it."""
    if waiting := review.names_in("proposed", "edited"):
        raise OncoDLError(f"Accept or reject {', '.join(waiting)} before signing.")
    if not review.names_in("accepted"):
        raise OncoDLError("No structure has been accepted, so there is nothing to sign.")
    image, series = review.image, review.image.source.series
    models = [record.model for record in review.records.values() if record.model]
    own_uids = [series.study_uid, series.uid, series.frame_uid] if series else []
    case = review.with_time_spent(review.case.record)
    signed = SignOff(
        image=image.fingerprint,
        digest=case.structures_digest(image.fingerprint),
        reviewer=reviewer.strip() or getpass.getuser(),
        account=getpass.getuser(),
        time=datetime.now(UTC),
        seconds_spent=round(case.seconds_spent[image.fingerprint], 1),
        models={model.checksum: model.title for model in models},
        input_uids=tuple(dict.fromkeys([*own_uids, *(uid for model in models for uid in model.series_uids)])),
        structures={name: changes_to(review, name) for name in review.records},
    )
    review.case.save(
        case.model_copy(update={"sign_offs": (*case.sign_offs, signed)}),
        "sign",
        **signed.model_dump(mode="json"),
        slice_uids=[one.uid for one in series.slices] if series else [],
    )
    return signed


def changes_to(review: Review, name: str) -> SignedStructure:
    record, now = review.records[name], review.masks[name]
    first = review.first_mask(name) if record.is_edited else now
    return SignedStructure(
        state=record.state,
        grade=record.grade,
        comment=record.comment,
        volume_ml=round(now.volume_ml, 3),
        dice=round(dice(first, now), 4) if record.is_edited else 1,
        added_path_mm=round(added_path_length_mm(first, now), 1) if record.is_edited else 0,
    )
