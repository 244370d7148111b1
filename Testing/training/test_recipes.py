"""The recipes' networks, losses and augmentation, and one step of each. That they learn is in the slow suite."""

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.models.device import choose_device
from OncoDLLib.models.networks import pretrained
from OncoDLLib.models.networks.catalogue import build_network
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe
from OncoDLLib.tasks.learned.fields import unpadded
from OncoDLLib.training.augmentation import moved
from OncoDLLib.training.learners.network import NetworkLearner
from OncoDLLib.training.voxel_losses import SEGMENTATION_LOSSES, Overlap, asymmetric_error
from OncoDLLib.workflow.learning.answers import measured
from Testing.support.cohorts import SCALED_RECIPES, after_one_step, run_in, scaled_down, stand_in_weights


@pytest.mark.parametrize(
    ("name", "papers", "within"),
    [
        ("hippocampus-resnet", 830_339, 0),
        ("hippocampus-ag-resnet", 644_535, 0.003),
        ("perfusion-resnet", 813_297, 0.002),
    ],
)
def test_parameters_as_keras_counts_them_are_the_papers(name, papers, within):
    state = build_network(Recipe.named(name)).state_dict()
    assert sum(one.numel() for one in state.values() if one.is_floating_point()) == pytest.approx(papers, rel=within)


@pytest.mark.parametrize("name", [name for name in SCALED_RECIPES if Recipe.named(name).method == "network"])
def test_one_step_gives_a_bundle_that_answers(name, tmp_path):
    bundle, study = after_one_step(name, tmp_path)
    numbers = measured(bundle, study, choose_device("cpu"))[0]
    assert -1 <= numbers["predicted" if bundle.card.task in OUTCOME_TASKS else next(iter(numbers))] <= 1
    assert list((tmp_path / "curves").glob("*/events.out.tfevents.*"))


@pytest.mark.parametrize("name", ["hpv-c3d", "hpv-vgg16", "pfs-c3d"])
def test_a_transfer_recipe_refuses_random_weights_and_another_networks(name, tmp_path):
    with pytest.raises(OncoDLError, match="--weights"):
        NetworkLearner(scaled_down(name), run_in(tmp_path), None)
    others = stand_in_weights(scaled_down(name, "widths=3,5"), tmp_path / "weights.safetensors")
    with pytest.raises(OncoDLError, match="not of this network"):
        NetworkLearner(scaled_down(name), run_in(tmp_path), others)


@pytest.mark.filterwarnings("ignore")
def test_the_autoencoder_runs_in_mixed_precision():
    from OncoDLLib.models.networks.autoencoder import Reconstruction

    with torch.autocast("cpu", torch.bfloat16):
        assert Reconstruction(recipe := scaled_down("hpv-mae"), 1)(torch.rand(2, 1, *recipe.field)).isfinite()


def test_keras_kernels_are_turned_to_torchs_order(tmp_path):
    stack, random = build_network(scaled_down("hpv-c3d")).features, np.random.default_rng(0)
    kernels = {"conv1": random.normal(size=(3, 3, 3, 3, 4)), "conv2": random.normal(size=(3, 3, 3, 4, 8))}
    with h5py.File(tmp_path / "c3d.h5", "w") as file:
        for name, kernel in kernels.items():
            file[f"{name}/{name}/kernel:0"], file[f"{name}/{name}/bias:0"] = kernel, np.ones(kernel.shape[-1])
    pretrained.load_convolutions(stack, pretrained.read_checkpoint(tmp_path / "c3d.h5"))
    assert stack[0].weight[3, 1, 0, 1, 2].item() == pytest.approx(kernels["conv1"][0, 1, 2, 1, 3])


@pytest.mark.parametrize("name", SEGMENTATION_LOSSES)
def test_a_loss_is_least_for_the_truth_and_blind_to_what_was_not_contoured(name):
    labels = torch.zeros(1, 6, 12, 12, dtype=torch.long)
    labels[0, 2:5, 2:6, 2:5], labels[0, 2:5, 2:6, 7:10] = 1, 2
    truth = torch.nn.functional.one_hot(labels).movedim(-1, 1).float()

    def loss(answer, drawn, is_labelled):
        logits = 20 * torch.nn.functional.one_hot(answer, 3).movedim(-1, 1).float()
        return SEGMENTATION_LOSSES[name](Overlap.of(logits, drawn, torch.tensor([is_labelled]))).item()

    assert loss(labels, truth[:, 1:], [1.0, 1]) < 1e-3 < loss(labels.roll(3, 2), truth[:, 1:], [1.0, 1])
    first_alone = truth[:, 1:] * torch.tensor([1, 0]).view(2, 1, 1, 1)
    assert loss(labels, first_alone, [1.0, 0]) < 1e-3 < loss(labels.roll(3, 2), first_alone, [1.0, 0])


def test_the_worst_excess_costs_the_asymmetry_times_the_worst_shortfall():
    one, none = torch.ones(1), torch.zeros(1)
    assert (asymmetric_error(one, none, 1.35) / asymmetric_error(none, one, 1.35)).item() == pytest.approx(1.35)


@given(st.integers(0, 10_000), st.tuples(*[st.sampled_from([1, 2, 3])] * 3))
def test_a_turn_keeps_lengths_in_mm_and_says_when_the_sides_change(seed, voxel_mm):
    changes = {"turn_degrees": (12, 12, 12), "shift_mm": (6, 6, 6), "flips": ("left-right",), "quarter_turns": False}
    recipe = Recipe.named("hpv-cnn").changed(voxel_mm=voxel_mm, field=(6, 8, 10), **changes)
    shape = np.array(recipe.field) + 12 // np.array(voxel_mm)
    places_mm = torch.tensor(np.indices(shape) * np.reshape(voxel_mm, (3, 1, 1, 1)))[None]
    seen, (is_mirrored,) = moved(places_mm, recipe, np.random.default_rng(seed))
    assert seen.shape == unpadded(places_mm, recipe).shape
    steps_mm = np.array(
        [(seen[0, :, *np.add((2, 3, 4), step)] - seen[0, :, 2, 3, 4]).numpy() for step in np.eye(3, dtype=int)]
    )
    assert np.linalg.norm(steps_mm, axis=1) == pytest.approx(voxel_mm, abs=1e-3)
    assert (np.linalg.det(steps_mm) < 0) == is_mirrored
