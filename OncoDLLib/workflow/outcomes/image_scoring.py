"""An outcome from a patient's images. Importing this loads torch; windows reach it through the worker."""

from pathlib import Path

from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import run_with_cpu_fallback
from OncoDLLib.tasks.learned.scores import score_of
from OncoDLLib.tasks.learned.study import Study


def score_images(
    study: Study, folder: Path, *, device: str = "auto", progress: Progress = no_progress
) -> tuple[float, Volume | None, str]:
    """The score, its saliency, and the device."""
    bundle = Bundle.open(folder)
    progress(0.3, f"Running {bundle.card.title}")
    found, used = run_with_cpu_fallback(lambda on: score_of(study, bundle, on, explain=True), device)
    return *found, used.name
