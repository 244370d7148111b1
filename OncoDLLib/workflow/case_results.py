"""What models have made of an image, apart from contours. A case keeps the latest for each task."""

from OncoDLLib.workflow.case_format import ResultRecord
from OncoDLLib.workflow.review import Review


def results_of(review: Review) -> dict[str, ResultRecord]:
    """By task."""
    fingerprint = review.image.fingerprint
    return {one.task: one for one in review.case.record.results if one.input_values.get("image") == fingerprint}


def keep_result(review: Review, result: ResultRecord, action: str) -> None:
    record, earlier = review.case.record, results_of(review).get(result.task)
    results = (*(one for one in record.results if one is not earlier), result)
    review.case.save(record.model_copy(update={"results": results}), action, result=result.model_dump(mode="json"))
