"""Adding a model from elsewhere to the panels."""

from pathlib import Path
from tempfile import TemporaryDirectory

from OncoDLLib.core.files import safe_name
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.training.importing.foreign import Choices
from OncoDLLib.workflow import site_models


def import_model(source: Path, name: str | None = None, choices: Choices | None = None) -> str:
    """source is a bundle, an nnU-Net v2 results folder or a MONAI bundle. Returns what to tell the user."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, safe_name(name or source.resolve().name))
        if (source / "card.json").is_file():
            bundle = Bundle.open(source.resolve()).copied(folder)
        else:
            from OncoDLLib.training.importing.bundles import import_segmenter

            bundle = import_segmenter(source, folder, choices)
        plan = bundle.card.imported
        what = (
            f"It takes {' and '.join(bundle.card.inputs)}, and proposes {', '.join(plan.lesions.values())}. "
            if plan
            else ""
        )
        return f"{bundle.card.title}: {bundle.card.main_limit}\n{what}{site_models.offer(bundle)}"
