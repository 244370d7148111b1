"""Reading an nnU-Net v2 results folder."""

import re
from pathlib import Path
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.import_plan import ImportedChannel, ImportPlan, Scaling
from OncoDLLib.models.networks.imported import imported_network
from OncoDLLib.models.networks.pretrained import State, read_checkpoint, tensors_in
from OncoDLLib.training.importing.foreign import Choices, Foreign, images_named, lesion_labels, settings_in

_NETWORKS = {"PlainConvUNet": False, "ResidualEncoderUNet": True}  # by whether it is residual
_USUAL_LAYERS = {"nonlin": "torch.nn.LeakyReLU", "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d"}
_USUAL_RESAMPLING = {"is_seg": False, "order": 3, "order_z": 0, "force_separate_z": None}


def read_nnunet(folder: Path, choices: Choices) -> Foreign:
    plans, dataset = (settings_in(folder / f"{name}.json") for name in ("plans", "dataset"))
    folds = sorted(folder.glob("fold_[0-9]*")) or sorted(folder.glob("fold_all"))
    paths = [next(iter(sorted(fold.glob("checkpoint_[bf]*.pth"), reverse=True)), None) for fold in folds]
    if not (checkpoints := [read_checkpoint(path) for path in paths if path]):
        raise OncoDLError(f"{folder} has no fold with a checkpoint_final.pth or checkpoint_best.pth.")
    own = _configuration(plans, checkpoints[0]["init_args"]["configuration"])
    if len(own["patch_size"]) != 3 or "previous_stage" in own:
        raise OncoDLError("Only nnU-Net's 3d_fullres and 3d_lowres models can be imported, not 2D ones or cascades.")
    if own["preprocessor_name"] != "DefaultPreprocessor" or own["resampling_fn_data_kwargs"] != _USUAL_RESAMPLING:
        raise OncoDLError("This model has its own preprocessing code, which OncoDL does not run.")
    states = [_without_copies(tensors_in(one)) for one in checkpoints]
    names = [name for _, name in sorted(dataset["channel_names"].items(), key=lambda item: int(item[0]))]
    labels = {name: one for name, one in dataset["labels"].items() if name != "ignore"}
    has_regions = any(isinstance(one, list) and len(one) > 1 for one in labels.values())
    outputs = (
        dict(enumerate(name for name in labels if name != "background"))
        if has_regions
        else {int(one[0] if isinstance(one, list) else one): name for name, one in labels.items()}
    )
    lesions = lesion_labels(outputs, choices)
    # It reads arrays as they are stored, last axis first, unless its reader turns them to RAS.
    stored = choices.axes or ("RAS" if "Reorient" in plans.get("image_reader_writer", "") else "LPS")
    network, arguments = _architecture(own)
    plan = ImportPlan(
        origin="nnU-Net",
        network=network,
        arguments=arguments | {"outputs": len(outputs)},
        channels=tuple(
            ImportedChannel(image=image, scalings=_scalings(own, plans, index))
            for index, image in enumerate(images_named(names, choices))
        ),
        axes="".join(stored[::-1][axis] for axis in plans["transpose_forward"]),
        voxel_mm=own["spacing"],
        patch=own["patch_size"],
        overlap=0.5,
        gaussian=True,
        mirror_axes=checkpoints[0].get("inference_allowed_mirroring_axes") or (),
        sigmoid=has_regions,
        lesions=dict([next(iter(lesions.items()))]) if has_regions else lesions,  # regions nest, the widest first
    )
    keys = imported_network(plan).state_dict()
    if any(len(state) != len(keys) for state in states):
        raise OncoDLError("The weights do not fit the network in plans.json. It may come from a trainer of its own.")
    about = f"{plans['dataset_name']}, of {dataset.get('numTraining', 'an unknown number of')} cases."
    return Foreign(
        plan, [dict(zip(keys, state.values(), strict=True)) for state in states], plans["dataset_name"], about
    )


def _configuration(plans: dict[str, Any], name: str) -> dict[str, Any]:
    own = plans["configurations"][name]
    return (_configuration(plans, own["inherits_from"]) if "inherits_from" in own else {}) | own


def _architecture(own: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if "architecture" in own:
        name, sizes = own["architecture"]["network_class_name"].rpartition(".")[2], own["architecture"]["arch_kwargs"]
        is_usual = all(sizes.get(key) == usual for key, usual in _USUAL_LAYERS.items())
        widths, kernels, strides = (sizes[key] for key in ("features_per_stage", "kernel_sizes", "strides"))
        blocks = sizes.get("n_conv_per_stage") or sizes.get("n_blocks_per_stage")
    else:  # as it was written before version 2.3
        name, sizes, is_usual = own["UNet_class_name"], own, True
        kernels, strides, blocks = (
            own[key] for key in ("conv_kernel_sizes", "pool_op_kernel_sizes", "n_conv_per_stage_encoder")
        )
        widths = [
            min(own["UNet_base_num_features"] * 2**level, own["unet_max_num_features"]) for level in range(len(blocks))
        ]
    if name not in _NETWORKS or not is_usual:
        raise OncoDLError(f"The network {name} cannot be imported. OncoDL knows the usual {' and '.join(_NETWORKS)}.")
    shape = {"widths": widths, "kernels": kernels, "strides": strides, "blocks": blocks}
    return name, shape | {"decoder_blocks": sizes["n_conv_per_stage_decoder"], "residual": _NETWORKS[name]}


def _scalings(own: dict[str, Any], plans: dict[str, Any], channel: int) -> tuple[Scaling, ...]:
    match scheme := own["normalization_schemes"][channel]:
        case "CTNormalization":
            seen = plans["foreground_intensity_properties_per_channel"][str(channel)]
            return (
                Scaling(zero=seen["mean"], unit=seen["std"], clip=(seen["percentile_00_5"], seen["percentile_99_5"])),
            )
        case "ZScoreNormalization" if not own["use_mask_for_norm"][channel]:
            return (Scaling(zero="mean", unit="deviation"),)
        case "RescaleTo01Normalization":
            return (Scaling(zero="minimum", unit="range"),)
        case "NoNormalization":
            return ()
    raise OncoDLError(f"The model's {scheme}, as it is set, cannot be imported.")


def _without_copies(state: State) -> State:
    """nnU-Net lists its layers twice, its encoder four times, and a head for each level, of which the last answers."""
    heads = [key for key in state if "seg_layers" in key]
    return {
        key: one
        for key, one in state.items()
        if not re.search(r"all_modules|decoder\.encoder", key) and key not in heads[:-2]
    }
