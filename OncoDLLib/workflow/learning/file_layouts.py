"""Cohorts of image files: a folder for each patient, and the layouts of HECKTOR, KiTS and nnU-Net."""

from __future__ import annotations

import json
import operator
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.image_files import image_suffix, read_image_file
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.volume import Volume
from OncoDLLib.tasks.learned.contours import kidneys_in
from OncoDLLib.tasks.learned.study import ANATOMY, Needs, Study
from OncoDLLib.workflow.learning.subjects import Subject, matched

_UNNAMED = "image"
_ROLES = {
    "PT": "pet_suv|pet|pt|suv",
    "CT": "ct|imaging",
    "MR": "mri?|t1[cw]?",
    "exhale": "exhale",
    "inhale": "inhale",
    "SPECT": "spect",
    _UNNAMED: "image",
}
_MODALITIES = {"exhale": "CT", "inhale": "CT", "SPECT": "NM"}
_HECKTOR_LABELS, _KITS_LABELS = {"GTVp": [1], "GTVn": [2]}, {"kidney": [1], "tumor": [2], "cyst": [3]}
_KITS_MAPS = ("segmentation", "aggregated_maj_seg")
_OF_THE_KIDNEYS = re.compile(r"kidneys?|tumou?r|cyst|mass(es)?", re.IGNORECASE)
_CONVERTED = re.compile(r"(?P<patient>.+)_(?P<role>CT|MR|PT)_\d+\.\d.*")


@dataclass(frozen=True)
class _Scan:
    patient: str
    title: str
    images: dict[str, Path]
    masks: dict[str, Path] = field(default_factory=dict)
    labels: Mapping[str, Sequence[int]] = field(default_factory=dict)  # for the masks that are in one label map

    def subject(self, modality: str | None) -> Subject:
        files = [*self.images.values(), *self.masks.values()]
        return Subject(self.patient, self.title, files, lambda needs: self._read(needs, modality))

    def _read(self, needs: Needs, modality: str | None) -> Study:
        images = {role: self._image(role, modality, needs) for role in needs.images}
        maps: dict[Path, Volume] = {}

        def mask(name: str) -> Mask:
            path = self.masks[name]
            drawn = maps[path] = maps.get(path) or read_image_file(path)
            if name in self.labels:
                return reduce(operator.or_, (Mask.of(drawn.grid, drawn.voxels == one) for one in self.labels[name]))
            if (
                drawn.voxels[(whole := Mask.of(drawn.grid, drawn.voxels)).box][whole.voxels] != drawn.voxels.max()
            ).any():
                raise OncoDLError(f"{path.name} holds several values, so it is not the mask of one structure.")
            return whole

        masks = {structure: mask(name) for structure, name in matched(self.masks, needs.structures).items()}
        if (
            "Kidney_L" in needs.structures
            and not masks
            and any(name.lower().startswith("kidney") for name in self.masks)
        ):
            parts = [mask(name) for name in self.masks if _OF_THE_KIDNEYS.fullmatch(name)]
            masks = kidneys_in(reduce(operator.or_, parts), images["CT"]) if parts else {}
        return Study(images, masks)

    def _image(self, role: str, modality: str | None, needs: Needs) -> Volume:
        stated = modality.upper() if modality else role if len(needs.images) == 1 else ""
        paths = {stated if name == _UNNAMED else name: path for name, path in self.images.items()}
        fitting = [name for name in paths if name == role or (role == ANATOMY and name in (stated, *ANATOMY.split()))]
        if fitting == [ANATOMY] or len(fitting := [one for one in fitting if one == stated] or fitting) > 1:
            raise OncoDLError("It does not say whether to use a CT or an MR. Add --modality CT or MR.")
        if not fitting:
            raise OncoDLError(f"It has no {role}, such as {'pet' if role == 'PT' else role.split()[0].lower()}.nii.gz.")
        return read_image_file(paths[fitting[0]], _MODALITIES.get(fitting[0], fitting[0]))


def subjects_in_files(folder: Path, modality: str | None) -> list[Subject]:
    """None if it holds no image file."""
    scans = _numbered(folder) if (folder / "imagesTr").is_dir() else _by_name(folder)
    return [scan.subject(modality) for scan in scans]


def _stem(path: Path) -> str:
    return path.name[: -len(image_suffix(path))]


def _role_in(text: str) -> tuple[str, str] | None:
    """The patient's ID, if the text begins with one, and the role."""
    for role, spellings in _ROLES.items():
        if found := re.fullmatch(rf"(?:(.*?)[_ -]+)??(?:{spellings})", text, re.IGNORECASE):
            return found[1] or "", role
    return None


def _image_files(folder: Path, pattern: str) -> list[Path]:
    return [path for path in sorted(folder.glob(pattern)) if image_suffix(path) and not path.name.startswith(".")]


def _numbered(folder: Path) -> Iterator[_Scan]:
    """nnU-Net's raw layout, and HECKTOR 2022's."""
    channels, labels = (
        _described(folder / "dataset.json") if (folder / "dataset.json").exists() else ({}, _HECKTOR_LABELS)
    )
    for part in ("Tr", "Ts"):
        cases: dict[str, dict[str, Path]] = {}
        for path in _image_files(folder / f"images{part}", "*"):
            case, _, channel = _stem(path).rpartition("_")
            if named := _role_in(channels.get(channel.lstrip("0") or "0", channel)):
                cases.setdefault(case.rstrip("_"), {})[named[1]] = path
        maps = {_stem(path): path for path in _image_files(folder / f"labels{part}", "*")}
        for case, images in cases.items():
            yield _Scan(case, case, images, dict.fromkeys(labels, maps[case]) if case in maps else {}, labels)


def _described(path: Path) -> tuple[dict[str, str], dict[str, list[int]]]:
    try:
        about = json.loads(path.read_text("utf-8-sig"))
        channels = {number: str(name) for number, name in about["channel_names"].items()}
        labels = {
            name: list(map(int, one if isinstance(one, list) else [one])) for name, one in about["labels"].items()
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise OncoDLError(f"{path} is not an nnU-Net v2 dataset.json, with channel_names and labels.") from error
    roles = [named[1] for name in channels.values() if (named := _role_in(name))]
    if not roles or len(set(roles)) < len(roles):
        raise OncoDLError(f"{path} names its channels {', '.join(channels.values())}. Name each one CT, PET or MR.")
    return channels, labels


def _by_name(folder: Path) -> Iterator[_Scan]:
    files = _image_files(folder, "**/*")
    images: dict[tuple[Path, str], dict[str, Path]] = {}
    others: dict[Path, list[Path]] = {}
    for path in files:
        if (named := _role_in(_stem(path))) and "gtv" not in path.name.lower() and path.parent.name != "masks":
            if (first := images.setdefault((path.parent, named[0]), {}).setdefault(named[1], path)) != path:
                raise OncoDLError(f"Both {first} and {path.name} could be the {named[1]}. Keep one.")
        else:
            others.setdefault(path.parent, []).append(path)
    depth, sharing = 0, Counter(parent for parent, _ in images)
    deepest = max((len(parent.relative_to(folder).parts) - 1 for parent in sharing), default=0)
    while depth < deepest and len({parent.relative_to(folder).parts[: depth + 1] for parent in sharing}) == 1:
        depth += 1  # past folders such as KiTS's dataset, which hold every patient
    scans = []
    for (parent, prefix), own in images.items():
        parts = parent.relative_to(folder).parts[depth:] or (parent.name,)
        is_named_by_file = prefix and (sharing[parent] > 1 or parent == folder or parent.name == prefix)
        patient, title = (prefix, prefix) if is_named_by_file else (parts[0], "/".join(parts))
        if converted := _CONVERTED.fullmatch(parent.name):
            patient, own = converted["patient"], dict.fromkeys([converted["role"]], next(iter(own.values())))
        beside = [one for one in others.get(parent, []) if sharing[parent] == 1 or _is_of(one, prefix)]
        observers = {one.name: paths for one, paths in others.items() if one.parent == parent and one not in sharing}
        scans += _observed(_Scan(patient, title, own), prefix, beside, observers if sharing[parent] == 1 else {})
    yield from _with_other_series(scans)


def _is_of(path: Path, prefix: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(prefix)}([_ ].*)?", _stem(path)))


def _observed(scan: _Scan, prefix: str, beside: list[Path], observers: dict[str, list[Path]]) -> list[_Scan]:
    def named(paths: list[Path]) -> dict[str, Path]:
        return {_stem(path).removeprefix(prefix).strip("_ -"): path for path in paths}

    for name, path in named(beside).items():
        if name.lower() in _KITS_MAPS or (prefix and not name):
            labels = _KITS_LABELS if name else _HECKTOR_LABELS
            return [replace(scan, masks=dict.fromkeys(labels, path), labels=labels)]
    each = [replace(scan, title=f"{scan.title}/{name}", masks=named(paths)) for name, paths in observers.items()]
    return [replace(scan, masks=named(beside))] * bool(beside or not each) + each


def _with_other_series(scans: list[_Scan]) -> Iterator[_Scan]:
    """oncodl convert gives each series a folder. A CT is joined by its patient's PET, if there is only one."""
    pets: dict[str, set[Path]] = {}
    for scan in scans:
        if scan.images.keys() == {"PT"}:
            pets.setdefault(scan.patient, set()).update(scan.images.values())
    for scan in scans:
        is_joined = scan.images.keys() == {"CT"} and len(own := pets.get(scan.patient, set())) == 1
        yield replace(scan, images=scan.images | {"PT": next(iter(own))}) if is_joined else scan
