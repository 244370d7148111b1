"""Running the lesion tools on a PET. Importing this loads torch; windows reach it through the worker."""

from collections.abc import Sequence
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.grid import Grid
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import NO_WEIGHTS, Bundle
from OncoDLLib.models.device import Device, run_with_cpu_fallback
from OncoDLLib.models.inference import Segmenter, ready_segmenter
from OncoDLLib.tasks.gtv.detection import Detections, find_lesions
from OncoDLLib.tasks.gtv.lesion import contour_lesion
from OncoDLLib.tasks.gtv.request import LesionRequest, Method, refuse_unless_suv
from OncoDLLib.tasks.learned.study import Study
from OncoDLLib.tasks.result import Finding
from OncoDLLib.workflow.protocol import ModelUse, Proposal, StructureSpec
from OncoDLLib.workflow.settings import site_bundle

_THRESHOLD_LIMIT = "A threshold follows uptake only: it leaves out necrosis, and runs into any uptake that it touches."


def lesion_at(
    pet: Volume,
    target: Grid,
    request: LesionRequest,
    spec: StructureSpec,
    *,
    model: str | Path | Bundle | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Proposal:
    """The lesion under the request's clicks, on a grid in the PET's frame of reference."""
    progress(0.3, "Contouring the lesion")
    refuse_unless_suv(pet)
    bundle = site_bundle("gtv", model)
    if bundle.card.members:
        raise OncoDLError(f"{bundle.card.title} takes no clicks. Let it find the lesions, or choose the click network.")
    found, used = run_with_cpu_fallback(
        lambda on: contour_lesion(pet, target, request, _network(bundle, request.method, on)), device
    )
    return _proposal([spec], [found], bundle, request.method, used)


def propose_lesions(
    pet: Volume, ct: Volume, method: Method, *, model: str | Path | Bundle | None, device: str, progress: Progress
) -> Proposal:
    refuse_unless_suv(pet)
    if ct.modality != "CT":
        raise OncoDLError(
            "Finding lesions needs the CT too. With a PET alone, click on the tumour, or give --seed=X,Y,Z."
        )
    bundle = site_bundle("gtv", model)
    bundle.card.refuse_unless_for("gtv")

    def find(on: Device) -> Detections:
        if method != Method() or not bundle.card.members:
            localiser = ready_segmenter(site_bundle("head"), "coarse", on)
            return find_lesions(pet, ct, localiser, _network(bundle, method, on), method, progress)
        from OncoDLLib.tasks.gtv.imported import imported_lesions
        from OncoDLLib.tasks.learned.contours import contour_by_recipe

        study = Study({"CT": ct, "PT": pet})
        if bundle.card.imported:
            return imported_lesions(study, ct.grid, bundle, on, progress)
        return Detections(list(contour_by_recipe(study, ct.grid, bundle, on).values()), [])

    found, used = run_with_cpu_fallback(find, device)
    if not found.lesions:
        where = " in the head and neck" * (not bundle.card.members)
        raise OncoDLError(" ".join([f"No lesion stands out{where}, which does not rule one out.", *found.notes]))
    specs = [StructureSpec.lesion(number) for number in range(1, len(found.lesions) + 1)]
    return _proposal(specs, [one.flagged(found.notes) for one in found.lesions], bundle, method, used)


def _network(bundle: Bundle, method: Method, device: Device) -> Segmenter | None:
    return ready_segmenter(bundle, "lesion", device) if method == Method() else None


def _proposal(
    specs: Sequence[StructureSpec], found: Sequence[Finding], bundle: Bundle, method: Method, device: Device
) -> Proposal:
    use = ModelUse.of(bundle.card, str(device))
    if method != Method():
        use = ModelUse(title=f"A threshold at {method}", checksum=NO_WEIGHTS, main_limit=_THRESHOLD_LIMIT, device="cpu")
    named = {spec.name: one for spec, one in zip(specs, found, strict=True)}
    return Proposal(
        tuple(specs),
        {name: one.mask for name, one in named.items()},
        {name: use.model_copy(update={"flags": one.flags}) for name, one in named.items()},
        {name: one.doubt for name, one in named.items()},
    )
