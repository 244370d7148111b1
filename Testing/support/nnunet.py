"""A small PET/CT model that nnunetv2 itself plans and trains, on the public sarcomas. Run as a program, in a process
of its own, since nnU-Net reads its folders from the environment as it is imported."""

import json
import os
import subprocess
import sys
import time
from functools import reduce
from operator import or_
from pathlib import Path

DATASET = "Dataset001_Sarcoma"
TESTED = ("STS_003", "STS_019", "STS_025", "STS_035", "STS_043")


def run(action, folder, *arguments):
    folders = {name: str(folder / name) for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")}
    environment = os.environ | folders | {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "f"}
    command = [sys.executable, __file__, action, folder, *arguments]
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.splitlines()[-1]


def write_dataset(folder, sarcomas):
    """With the CT on the PET's grid, as in autoPET."""
    import SimpleITK as sitk

    raw, cases = folder / "nnUNet_raw" / DATASET, sorted(path.parent for path in sarcomas.glob("*/ct.nii.gz"))
    for case in cases:
        pet, ct, gtv = (sitk.ReadImage(case / f"{name}.nii.gz") for name in ("pet_suv", "ct", "gtv"))
        part, ct = "Ts" if case.name in TESTED else "Tr", sitk.Resample(ct, pet, defaultPixelValue=-1000)
        files = {f"images{part}/{case.name}_0000": ct, f"images{part}/{case.name}_0001": pet}
        for name, image in (files | {f"labels{part}/{case.name}": gtv > 0}).items():
            (raw / name).parent.mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(image, raw / f"{name}.nii.gz")
    about = {"channel_names": {"0": "CT", "1": "PET"}, "labels": {"background": 0, "tumour": 1}}
    about |= {"numTraining": len(cases) - len(TESTED), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(about))
    return raw


def imported_mask(bundle, images, case):
    """From its files, by the path that the panels take."""
    from OncoDLLib.core.image_files import read_image_file
    from OncoDLLib.workflow.contouring import contour

    ct, pet = (read_image_file(images / f"{case}_000{at}.nii.gz", kind) for at, kind in enumerate(("CT", "PT")))
    return reduce(or_, contour(pet, "gtv", onto=ct, model=bundle).masks.values())


def _train(folder, kind, steps):
    import torch
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.run.run_training import get_trainer_from_args

    planning.extract_fingerprints([1], num_processes=1, check_dataset_integrity=False)
    name = planning.plan_experiments([1], {"plain": "ExperimentPlanner", "residual": "nnUNetPlannerResEncM"}[kind])
    path = folder / "nnUNet_preprocessed" / DATASET / f"{name}.json"
    plans = json.loads(path.read_text())
    own = plans["configurations"]["3d_fullres"]
    sizes = own["architecture"]["arch_kwargs"]
    for key in ("kernel_sizes", "strides", "n_conv_per_stage", "n_blocks_per_stage", "n_conv_per_stage_decoder"):
        if key in sizes:
            sizes[key] = sizes[key][: 3 - key.endswith("decoder")]
    sizes |= {"n_stages": 3, "features_per_stage": [8, 16, 32]}
    own |= {"patch_size": [32, 32, 32], "batch_size": 2}
    path.write_text(json.dumps(plans))
    planning.preprocess([1], name, ["3d_fullres"], [1])
    os.environ.update(nnUNet_n_proc_DA="0")  # augments in this process; its planner refuses a 0
    trainer = get_trainer_from_args("1", "3d_fullres", "all", "nnUNetTrainer", name, device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 4, int(steps) // 4, 1
    trainer.run_training()
    return trainer.output_folder_base


def _predict(folder, model, images, out):
    """Seconds for each case, warm, from its files to a mask in memory."""
    import torch
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cuda" if torch.cuda.is_available() else "cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(model, ["all"])
    Path(out).mkdir(exist_ok=True)
    seconds, cases = {}, sorted(path.name.removesuffix("_0000.nii.gz") for path in Path(images).glob("*_0000.nii.gz"))
    for case in [cases[0], *cases]:
        started = time.perf_counter()
        voxels, about = SimpleITKIO().read_images([f"{images}/{case}_000{channel}.nii.gz" for channel in (0, 1)])
        mask = predictor.predict_single_npy_array(voxels, about)
        seconds[case] = time.perf_counter() - started
        SimpleITKIO().write_seg(mask, f"{out}/{case}.nii.gz", about)
    return json.dumps(seconds)


if __name__ == "__main__":
    print({"train": _train, "predict": _predict}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:]))
