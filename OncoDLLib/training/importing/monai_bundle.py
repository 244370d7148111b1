"""Reading a MONAI segmentation bundle. Its references are followed, and its $ expressions never evaluated."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.import_plan import ImportedChannel, ImportPlan, Scaling
from OncoDLLib.models.networks.pretrained import read_checkpoint, tensors_in
from OncoDLLib.training.importing.foreign import Choices, Foreign, images_named, lesion_labels, settings_in

_CHANGE_NO_VOXEL = (
    "LoadImage", "EnsureChannelFirst", "AddChannel", "EnsureType", "ToTensor", "ToDevice", "ConcatItems",
    "DeleteItems", "ResampleToMatch",
)  # fmt: skip


def read_monai_bundle(folder: Path, choices: Choices) -> Foreign:
    about = settings_in(folder / "configs" / "metadata.json")
    if not (
        paths := [one for one in sorted(folder.glob("configs/inference.*")) if one.suffix in (".json", ".yaml", ".yml")]
    ):
        raise OncoDLError(f"{folder} has no configs/inference.json or inference.yaml.")
    config = settings_in(paths[0])
    network = _literal(config, "@network_def" if "network_def" in config else "@network")
    inferer, steps = _literal(config, "@inferer", ("device", "sw_device")), _steps(config, "preprocessing")
    if _kind(inferer) != "SlidingWindowInferer":
        raise OncoDLError("Only a bundle that uses a SlidingWindowInferer can be imported.")
    (inputs,), (outputs,) = (about["network_data_format"][side].values() for side in ("inputs", "outputs"))
    keys = next((_listed(one["keys"]) for one in steps if _kind(one) == "ConcatItems"), None)
    described = list(inputs["channel_def"].values()) if inputs["num_channels"] > 1 else [inputs.get("modality", "")]
    images = images_named(keys or described, choices)
    geometry = {_kind(one): one for one in steps}
    if not {"Orientation", "Spacing"} <= geometry.keys():
        raise OncoDLError("The bundle's preprocessing does not fix its orientation and spacing, so cannot be repeated.")
    plan = ImportPlan(
        origin="MONAI",
        network=_kind(network),
        arguments={name: value for name, value in network.items() if not name.startswith("_")},
        channels=tuple(
            ImportedChannel(image=image, scalings=_scalings(steps, keys[index] if keys else None, index, len(images)))
            for index, image in enumerate(images)
        ),
        axes=geometry["Orientation"]["axcodes"],
        voxel_mm=np.broadcast_to(geometry["Spacing"]["pixdim"], 3).tolist(),
        patch=np.broadcast_to(inferer["roi_size"], 3).tolist(),
        overlap=inferer.get("overlap", 0.25),
        gaussian=inferer.get("mode") == "gaussian",
        padding=inferer.get("padding_mode", "constant"),
        sigmoid=outputs["num_channels"] == 1 or _ends_in_sigmoid(config),
        lesions=lesion_labels({int(one): name for one, name in outputs["channel_def"].items()}, choices),
    )
    if outputs["num_channels"] == 1:  # its labels may then be listed by value, not by output
        plan = plan.model_copy(update={"lesions": {0: next(iter(plan.lesions.values()))}})
    credit = " ".join(
        str(about.get(key, "")).rstrip(".") + "." for key in ("data_source", "authors", "copyright") if key in about
    )
    return Foreign(
        plan, [tensors_in(read_checkpoint(folder / "models" / "model.pt"))], about.get("name", folder.name), credit
    )


def _literal(config: dict[str, Any], value: Any, ignoring: tuple[str, ...] = ()) -> Any:
    if isinstance(value, dict):
        return {key: _literal(config, one, ignoring) for key, one in value.items() if key not in ignoring}
    if isinstance(value, list):
        return [_literal(config, one, ignoring) for one in value]
    if isinstance(value, str) and value.startswith(("$", "%")):
        raise OncoDLError(
            f"The bundle computes a setting with {value!r}, which OncoDL does not run. Write its value there."
        )
    return (
        _literal(config, _referred(config, value), ignoring)
        if isinstance(value, str) and value.startswith("@")
        else value
    )


def _referred(config: dict[str, Any], value: Any) -> Any:
    if not (isinstance(value, str) and value.startswith("@")):
        return value
    found: Any = config
    for part in re.split("#|::", value[1:]):
        found = found[int(part) if isinstance(found, list) else part]
    return _referred(config, found)


def _steps(config: dict[str, Any], name: str) -> list[dict[str, Any]]:
    steps = _literal(config, f"@{name}", ("device", "dtype", "allow_missing_keys"))["transforms"]
    return [one for one in steps if not one.get("_disabled_")]


def _ends_in_sigmoid(config: dict[str, Any]) -> bool:
    steps = _referred(config, _referred(config, config.get("postprocessing", {})).get("transforms", []))
    return any(isinstance(one, dict) and _referred(config, one.get("sigmoid")) is True for one in steps)


def _kind(step: dict[str, Any]) -> str:
    """Without its module, or the d of a transform on dictionaries."""
    return re.sub(r"(?<=[a-z])(d|D|Dict)$", "", step["_target_"].rpartition(".")[2])


def _listed(keys: str | list[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else keys


def _scalings(steps: list[dict[str, Any]], key: str | None, channel: int, channels: int) -> tuple[Scaling, ...]:
    found: list[Scaling] = []
    before, is_alone = True, bool(key) or channels == 1
    for step in steps:
        kind = _kind(step)
        if kind == "ConcatItems":
            key, is_alone = None, channels == 1
        if kind in (*_CHANGE_NO_VOXEL, "Orientation") or (key and key not in _listed(step["keys"])):
            continue
        is_own = is_alone or step.get("channel_wise")
        if kind == "Spacing" and set(_listed(step.get("mode", "bilinear"))[:channels]) <= {"bilinear", "trilinear"}:
            before, own = False, []
        elif kind == "ScaleIntensityRange" and {"b_min", "b_max"} <= step.keys():
            window = step["a_min"], step["a_max"]
            first = Scaling(zero=window[0], unit=window[1] - window[0], clip=window if step.get("clip") else None)
            own = [first, _onto(step["b_min"], step["b_max"])]
        elif kind == "ScaleIntensity" and is_own and step.get("factor") is None:
            own = [Scaling(zero="minimum", unit="range"), _onto(step.get("minv", 0), step.get("maxv", 1))]
        elif kind == "NormalizeIntensity" and is_own:
            zero, unit = (step.get(name) for name in ("subtrahend", "divisor"))
            zero, unit = (one[0 if is_alone else channel] if isinstance(one, list) else one for one in (zero, unit))
            own = [
                Scaling(
                    zero="mean" if zero is None else zero,
                    unit=unit or "deviation",
                    of_nonzero=step.get("nonzero", False),
                )
            ]
        else:
            raise OncoDLError(
                f"OncoDL cannot repeat the bundle's {step['_target_']} as it is set, so cannot import it."
            )
        found += [one.model_copy(update={"before_resampling": before}) for one in own]
    return tuple(found)


def _onto(low: float, high: float) -> Scaling:
    """From 0 to 1."""
    return Scaling(zero=-low / (high - low), unit=1 / (high - low))
