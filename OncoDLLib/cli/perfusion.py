"""What oncodl perfusion reads, writes and prints."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from OncoDLLib.cli.contouring import write_proposal
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite, write_new_files
from OncoDLLib.core.image_files import encode_nifti
from OncoDLLib.core.markup import text_table
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.resample import resample_within
from OncoDLLib.tasks.lung.function import SHARE_HEADINGS
from OncoDLLib.workflow import lung_function
from OncoDLLib.workflow.export import ExportOptions
from OncoDLLib.workflow.fusion import SHARED_COORDINATES, Fusion
from OncoDLLib.workflow.images import Image, Source, find_sources, pick_source
from OncoDLLib.workflow.lung_mapping import map_lungs
from OncoDLLib.workflow.planning import reviewed_alignment
from OncoDLLib.workflow.qa.plan_check import open_dose
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.settings import Settings


def phases_at(paths: Sequence[Path]) -> list[Source]:
    if len(paths) > 2:
        raise OncoDLError("Give one 4DCT, or an inhale and an exhale CT.")
    found = [find_sources(path) for path in paths]
    return lung_function.phases_in(found[0]) if len(found) == 1 else [pick_source(one, modality="CT") for one in found]


def map_case(review: Review, paths: Sequence[Path], model: str | None, device: str) -> None:
    exhale, inhale = lung_function.exhale_and_inhale(phases_at(paths))
    found = lung_function.map_onto(map_lungs, exhale, inhale, review.image, model=model, device=device)
    lung_function.keep(review, found[-1])
    lung_function.take_well_perfused(review, lung_function.well_perfused(*lung_function.kept_function(review), 50))


def write_perfusion(
    paths: Sequence[Path],
    out: Path,
    planning: Path | None,
    series: str | None,
    percentile: float,
    dose: Path | None,
    spect: Path | None,
    registration: Path | None,
    chosen_model: str | None,
    device: str,
) -> None:
    refuse_to_overwrite(
        *(out / f"{kind}.nii.gz" for kind in lung_function.KINDS), out / "synthetic.png", out / "spect.png"
    )
    exhale, inhale = lung_function.exhale_and_inhale(phases_at(paths))
    image = (
        pick_source(find_sources(planning or paths[0]), series=series, modality="CT").load()
        if planning or series
        else exhale
    )
    measured, planned = spect and _measured(spect, image, registration), dose and open_dose(dose)
    found = lung_function.map_onto(map_lungs, exhale, inhale, image, model=chosen_model, device=device)
    function, model = found[-1].function, found[-1].model
    checks = [lung_function.dose_check(function, image, planned)] if planned else []
    files = {out / "synthetic.png": lung_function.map_png(function, image)}
    if measured:
        checks.append(lung_function.spect_check(function, image, measured))
        files[out / "spect.png"] = checks[-1].png
    view = RegularView(exhale.volume.grid)
    for kind in lung_function.KINDS:
        unit = function.mapped.unit_of(kind)
        on_exhale = resample_within(getattr(found[0].mapped, kind), found[0].lungs.masks["Lungs"])
        files[out / f"{kind}.nii.gz"] = encode_nifti(view.image(on_exhale), f"Synthetic {kind} in {unit}, not measured")

    settings, proposal = (
        Settings.of_this_site(),
        found[-1].lungs + lung_function.well_perfused(function, model, percentile),
    )
    how = ExportOptions(keyholes=settings.keyholes)
    write_proposal(
        image, None, proposal, out, how if settings.export_synthetic else replace(how, file_format="nifti"), masks=True
    )
    write_new_files(files)
    print(
        *(f"Wrote {path}" for path in files),
        *function.mapped.facts,
        text_table(SHARE_HEADINGS, function.shares),
        sep="\n",
    )
    print(*(line for check in checks for line in check.lines), sep="\n", end="\n" * bool(checks))
    if image.source.series and not settings.export_synthetic:
        print("No RTSTRUCT was written: this site has not set export_synthetic = true.")


def _measured(path: Path, image: Image, registration: Path | None) -> Fusion:
    sources = [one for one in find_sources(path) if one.modality in ("NM", "PT")]
    if not sources:
        raise OncoDLError(f"{path} holds no SPECT or PET.")
    source = pick_source(sources, option="--spect")
    if source.series and image.source.series:
        return Fusion(source.load(), reviewed_alignment(source, image.source, registration))
    return Fusion(source.load(), SHARED_COORDINATES)
