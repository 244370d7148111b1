"""Which clinical values a network takes, chosen on its training patients alone."""

from collections.abc import Sequence

import numpy as np

from OncoDLLib.models.recipe import Recipe
from OncoDLLib.tasks.learned.fitted import Scale, clinical_number
from OncoDLLib.training.learners.learner import Example
from OncoDLLib.training.outcomes import outcome_in, scale_of

_LEAST_KNOWN, _TREES, _DEPTH = 0.5, 100, 4


def chosen_clinical(examples: Sequence[Example], recipe: Recipe, seed: int) -> dict[str, Scale]:
    """Those that vary and are known for half of the patients; then those that a random forest finds important."""
    names = [name for name in recipe.clinical if name != "centre"]
    if "centre" in recipe.clinical:
        names += sorted({f"centre={one.values['centre']}" for one in examples if "centre" in one.values})
    columns = {name: np.array([clinical_number(name, one.values) for one in examples]) for name in names}
    scales = {
        name: scale_of(column)
        for name, column in columns.items()
        if np.isfinite(column).mean() >= _LEAST_KNOWN and np.nanstd(column) > 0
    }
    if not (recipe.least_importance and scales):
        return scales
    from sklearn.ensemble import RandomForestClassifier

    outcomes = [outcome_in(recipe.task, one.values) for one in examples]
    forest = RandomForestClassifier(_TREES, max_depth=_DEPTH, random_state=seed).fit(
        np.transpose([list(map(scale, columns[name])) for name, scale in scales.items()]),
        [one.get("level", one["happened"]) for one in outcomes],
    )
    importances = dict(zip(scales, forest.feature_importances_, strict=True))
    return {name: scale for name, scale in scales.items() if importances[name] > recipe.least_importance}
