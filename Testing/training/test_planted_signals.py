"""Each recipe, scaled down, learns a planted signal, and does not from shuffled labels."""

import pytest

from OncoDLLib.models.recipe import OUTCOME_TASKS
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.learning.cohorts import Cohort
from OncoDLLib.workflow.learning.runs import train
from Testing.support.cohorts import SCALED_RECIPES, scaled_down, stand_in_weights, write_cohort

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", SCALED_RECIPES)
def test_it_beats_chance_only_with_the_true_labels(name, shuffled, tmp_path):
    recipe = scaled_down(name, "test_share=0.35")
    if shuffled and recipe.method == "fine-tune":
        pytest.skip("It is told where the tumour is by a click, and starts from a model that beats chance.")
    count = 120 if recipe.task in OUTCOME_TASKS else 30
    cohort = Cohort(write_cohort(recipe.task, tmp_path / "cohort", count, shuffled=shuffled, seed=1))
    weights = stand_in_weights(recipe, tmp_path / "weights.safetensors")
    card = train(recipe, cohort, tmp_path / "model", weights=weights, ablations=False, say=lambda _: None).card
    print(f"{name}{', shuffled' * shuffled}: {card.results[0].result}")
    assert card.beats_chance is (not shuffled)
    assert bool(site_models.offered(recipe.task)) is (not shuffled)
