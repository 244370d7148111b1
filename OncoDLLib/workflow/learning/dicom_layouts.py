"""Cohorts in DICOM: a folder of any number of patients, or the cases that were accepted here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.dicom.headers import code
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.tasks.clinical_values import Form
from OncoDLLib.tasks.learned.study import ANATOMY, Needs, Study
from OncoDLLib.workflow.case import read_record
from OncoDLLib.workflow.case_alignments import alignment_of
from OncoDLLib.workflow.fusion import Alignment, known_alignment
from OncoDLLib.workflow.images import Image, Source, find_sources
from OncoDLLib.workflow.learning.subjects import Subject, matched
from OncoDLLib.workflow.lung_function import exhale_and_inhale, phases_in
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.worklist import Entry, Worklist

_MODALITIES = {ANATOMY: ("CT", "MR"), "SPECT": ("NM", "PT")}


def subjects_in_dicom(folder: Path, needs: Needs, modality: str | None) -> Iterator[Subject]:
    patients: dict[str, list[Source]] = {}
    for source in find_sources(folder):
        patients.setdefault(source.patient.id or source.patient.name, []).append(source)
    for patient, sources in patients.items():
        if "exhale" in needs.images:
            yield from _breaths(patient, sources)
            continue
        wanted = [one for one in sources if one.series and _is_wanted(one.modality, needs, modality)]
        drawn = [(one, found.path) for one in wanted for found in one.structure_sets if found.label != UNREVIEWED_LABEL]
        bare = [(one, None) for one in wanted if one.modality in _modalities_of(needs.images[0])]
        scans: Sequence[tuple[Source, Path | None]] = drawn or bare
        for source, path in scans:
            files = [*(one for other in sources for one in other.paths[:1]), *source.all_paths]
            title = f"{source}{f', {path.name}' if path else ''}"
            yield Subject(patient, title, files, partial(_from_files, source, sources, path), _acquired(source))
        if not scans:
            yield Subject(patient, patient, [], lambda _: Study({}), problem=f"It has no {needs.images[0]}.")


def accepted_subjects(needs: Needs, modality: str | None, form: Form) -> Iterator[Subject]:
    """With what was typed into their forms."""
    for entry in Worklist().entries():
        if not (record := read_record(entry.case)):
            continue
        accepted = [
            one.name for one in record.structures if one.image == entry.listing.image and one.state == "accepted"
        ]
        if not (accepted and _is_wanted(record.images[entry.listing.image].modality, needs, modality)):
            continue
        forms = [one for one in record.clinical.values() if isinstance(one, dict)]
        texts = {name: str(text) for one in forms for name, text in one.items() if name in form.fields}
        patient, title = entry.patient.id or entry.case.stem, f"{entry.patient}: {entry.summary}"
        try:
            if matched(accepted, needs.structures) or not needs.structures:
                yield Subject(patient, title, [entry.case], partial(_from_case, entry), form.values(texts))
        except OncoDLError as error:
            yield Subject(patient, title, [], partial(_from_case, entry), problem=str(error))


def _modalities_of(role: str) -> Sequence[str]:
    return _MODALITIES.get(role, (role,))


def _is_wanted(own: str, needs: Needs, modality: str | None) -> bool:
    """A PET's tumour is usually drawn on its CT."""
    kinds = [kind for role in needs.images for kind in _modalities_of(role)] + ["CT"] * ("PT" in needs.images)
    return own in kinds and (ANATOMY not in needs.images or own == (modality or own).upper())


def _acquired(source: Source) -> dict[str, float]:
    tesla = code(source.series.header, "MagneticFieldStrength") if source.series else ""
    return {"field_strength": round(float(tesla), 1)} if tesla.replace(".", "", 1).isdigit() else {}


def _breaths(patient: str, sources: list[Source]) -> Iterator[Subject]:
    """Each 4DCT, or else the two CTs."""
    scans: list[Source | None] = [one for one in sources if one.phases]
    for scan in scans or [None]:
        own = [one for one in sources if not one.phases or one is scan]

        def read(needs: Needs, own: list[Source] = own) -> Study:
            exhale, inhale = exhale_and_inhale(phases_in(own))
            spect = _aligned("SPECT", exhale, own, lambda other: known_alignment(other.source, exhale.source))
            return Study({"exhale": exhale.volume, "inhale": inhale.volume, "SPECT": spect})

        yield Subject(patient, str(scan or patient), [path for one in own for path in one.all_paths], read)


def _from_files(source: Source, sources: Sequence[Source], path: Path | None, needs: Needs) -> Study:
    image, masks = source.load(), dict[str, Mask]()
    if path and needs.structures:
        if source.series and (doubt := read_structure_set(path).doubt_on(source.series)):
            raise OncoDLError(
                f"Its contours are{doubt.lstrip(',')}. If they fit, train on what oncodl convert makes of it."
            )
        contours = ContourSet.of_rtstruct(path, source.series)
        names = matched(contours.shapes, needs.structures)
        masks = {structure: contours.mask(name, image.volume.grid) for structure, name in names.items()}
    linked = [one for one in sources if one.series and known_alignment(one, source)]
    images = {
        role: _aligned(role, image, linked, lambda other: known_alignment(other.source, source))
        for role in needs.images
    }
    return Study(images, masks)


def _from_case(entry: Entry, needs: Needs) -> Study:
    sources, source = entry.find()
    with Review(source.load()) as review:
        if not (accepted := review.names_in("accepted")):
            raise OncoDLError("Its images have changed since its contours were accepted.")
        image = source.load(values) if (values := review.suv_values(source)) else review.image
        images = {
            role: _aligned(role, image, sources, partial(alignment_of, review), review.suv_values)
            for role in needs.images
        }
        return Study(images, {one: review.masks[name] for one, name in matched(accepted, needs.structures).items()})


def _aligned(
    role: str,
    image: Image,
    sources: Sequence[Source],
    alignment_for: Callable[[Image], Alignment | None],
    suv_values: Callable[[Source], dict[str, str]] = lambda _: {},
) -> Volume:
    """The image itself, or the one other series of that kind that is known to be aligned with it."""
    if image.volume.modality in _modalities_of(role):
        found, volume = image, image.volume
    else:
        others = (one.load(suv_values(one)) for one in sources if one.series and one.modality in _modalities_of(role))
        fitting = [(one, own) for one in others if (own := alignment_for(one)) and own.approved]
        if len(fitting := [pair for pair in fitting if role != "PT" or pair[0].suv] or fitting) != 1:
            raise OncoDLError(
                f"It has {len(fitting) or 'no'} {role} series in its frame of reference, or with an approved "
                "registration."
            )
        found, volume = fitting[0][0], fitting[0][1].rigid.volume(fitting[0][0].volume)
    if role == "SPECT":
        return Volume(volume.voxels, volume.grid, "NM")
    if found.suv_problem:
        raise OncoDLError(str(found.suv_problem))
    return volume
