"""From a recipe and a cohort to a tested bundle."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder, refuse_to_overwrite, replace_file, safe_name
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.recipe import OUTCOME_TASKS, Recipe
from OncoDLLib.training import processes
from OncoDLLib.training.evaluation import LEAST_OF_EACH_OUTCOME, Answer, Results
from OncoDLLib.training.learners.learner import Example, Learner, Run
from OncoDLLib.training.outcomes import columns_of, followed_years, outcome_in
from OncoDLLib.training.splits import Holdout
from OncoDLLib.workflow import site_models
from OncoDLLib.workflow.learning.cohorts import Cohort, patients_named
from OncoDLLib.workflow.learning.evaluating import VARIANTS, groups_of, patients_csv, pooled, tested, with_results
from OncoDLLib.workflow.learning.preparation import Prepared, prepare
from OncoDLLib.workflow.learning.subjects import Subject
from OncoDLLib.workflow.reports.model_report import model_report
from OncoDLLib.workflow.settings import site_bundle

_LEAST_PATIENTS, _LEAST_OF_EACH_TO_TRAIN = 2, 10


def train(
    recipe: Recipe,
    cohort: Cohort,
    out: Path,
    holdout: Holdout | None = None,
    *,
    weights: str | None = None,
    ablations: bool = True,
    seed: int = 0,
    device: str = "auto",
    say: Callable[[str], None] = print,
    progress: Progress = no_progress,
) -> Bundle | None:
    """weights are pretrained ones, or the bundle to fine-tune. The same call again resumes one that was stopped.

    Under torchrun, the first process returns the bundle, and the others None.
    """
    refuse_to_overwrite(out / "card.json", out / "report.html")
    if processes.rank():
        say, progress = lambda _: None, no_progress
    work = data_folder() / "training" / f"{safe_name(out.resolve().name)}-{_digest(out.resolve())}"
    work.mkdir(parents=True, exist_ok=True)
    with processes.joined(device) as on, TemporaryDirectory(dir=work) as scratch:
        learner = _learner(recipe, Run(on, seed, work, say, progress, ablations), weights)
        subjects = cohort.subjects(recipe.task, learner.needs, recipe.clinical, say)
        prepared = prepare(subjects, learner, cohort.modality)
        holdout = _with_table_split(holdout or Holdout(), subjects)
        tests = _tests(holdout, prepared, learner)
        count = len({one.patient for one in prepared.examples})
        say(
            f"Cross-validating on {count} patients in {len(tests)} folds, then training on them all."
            if holdout.is_nested
            else f"Training on {count - len(tests[0])} patients, and holding out {len(tests[0])}."
        )
        say(f"Curves, checkpoints and each patient's results go into {work}")
        learners = {"Model": learner} | (learner.variants() if ablations else {})
        folds = [
            _fitted(learners, prepared, test, Path(scratch, str(number)), f"Outer fold {number}: " * holdout.is_nested)
            for number, test in enumerate(tests, 1)
        ]
        final = _fitted(learners, prepared, (), Path(scratch, "all"), "") if holdout.is_nested else folds[0]
        if processes.rank():
            return None
        results = pooled([_tested(learner, *pair, prepared) for pair in zip(folds, tests, strict=True)])
        if not results[0].answers:
            raise OncoDLError("The model refused every held-out patient, so it was not written.")
        trained = {one.patient for one in prepared.examples} - set(() if holdout.is_nested else tests[0])
        bundle = _written(final, learner, prepared, trained, results, len(tests), out)
    replace_file(work / "patients.csv", patients_csv(results))
    shutil.rmtree(work / "checkpoints", ignore_errors=True)
    say(site_models.offer(bundle))
    return bundle


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:8]


def _learner(recipe: Recipe, run: Run, weights: str | None) -> Learner:
    if recipe.method == "network":
        from OncoDLLib.training.learners.network import NetworkLearner

        return NetworkLearner(recipe, run, weights)
    if recipe.method == "radiomics":
        from OncoDLLib.training.learners.radiomics import RadiomicsLearner

        return RadiomicsLearner(recipe, run)
    from OncoDLLib.training.learners.fine_tuning import HippocampusTuner, LesionTuner

    tuner, shipped = (LesionTuner, "gtv") if recipe.task == "gtv" else (HippocampusTuner, "head")
    return tuner(recipe, run, site_bundle(shipped, weights or shipped))


def _with_table_split(holdout: Holdout, subjects: Sequence[Subject]) -> Holdout:
    """Where the user says nothing, split=test in the table does."""
    named = patients_named(holdout.patients, subjects)
    if holdout == Holdout():
        named = [one.patient for one in subjects if one.values.get("split") in ("test", "testing")]
    return replace(holdout, patients=named, centres=[name.strip().lower() for name in holdout.centres])


def _tests(holdout: Holdout, prepared: Prepared, learner: Learner) -> list[list[str]]:
    examples, recipe = list(prepared.examples.values()), learner.recipe
    if not examples:
        raise OncoDLError("No patient can be used. Each one's cause is above.")
    centres = {one.patient: one.values.get("centre", "") for one in examples}
    tests = holdout.tests(learner.strata(examples), centres, recipe.test_share, learner.run.seed)
    if recipe.task not in OUTCOME_TASKS:
        held_out, left = sum(map(len, tests)), len(centres) - max(map(len, tests))
        if held_out < _LEAST_PATIENTS or left < max(_LEAST_PATIENTS, recipe.folds):
            raise OncoDLError(
                f"It takes {max(_LEAST_PATIENTS, recipe.folds)} patients to train on and {_LEAST_PATIENTS} to hold "
                f"out. There are {len(centres)}, of whom {len(centres) - left} would be held out."
            )
        return tests
    outcomes = {one.patient: outcome_in(recipe.task, one.values) for one in examples}
    if recipe.task == "pfs":
        followed_years(columns_of(list(outcomes.values()))["days"])

    def rarer(patients: Collection[str]) -> int:
        counts = Counter(outcomes[one]["happened"] for one in patients)
        return min(counts[0], counts[1])

    to_test, to_train = (
        rarer([one for test in tests for one in test]),
        min(rarer(outcomes.keys() - set(one)) for one in tests),
    )
    if to_test < LEAST_OF_EACH_OUTCOME or to_train < _LEAST_OF_EACH_TO_TRAIN:
        raise OncoDLError(
            f"It takes {_LEAST_OF_EACH_TO_TRAIN} patients with each outcome to train on, and {LEAST_OF_EACH_OUTCOME} "
            f"to test; there would be {to_train} and {to_test}. With --outer-folds 5, every patient is tested."
        )
    return tests


def _apart(prepared: Prepared, test: Collection[str]) -> tuple[list[Example], list[Subject]]:
    return (
        [one for one in prepared.examples.values() if one.patient not in test],
        [one for one in prepared.examples if one.patient in test],
    )


def _fitted(
    learners: dict[str, Learner], prepared: Prepared, test: Collection[str], folder: Path, title: str
) -> dict[str, Bundle]:
    examples, unlabelled = _apart(prepared, test)[0], [one for one in prepared.unlabelled if one.patient not in test]
    bundles = {}
    for name, learner in learners.items():
        try:
            bundles[name] = learner.fit(examples, unlabelled, folder / name, title + name)
        except OncoDLError as error:
            if not bundles:
                raise
            learner.run.say(f"{name} was not fitted: {error}")
    return bundles


def _tested(learner: Learner, bundles: dict[str, Bundle], test: Collection[str], prepared: Prepared) -> list[Results]:
    run, task, (examples, subjects) = learner.run, learner.recipe.task, _apart(prepared, test)
    results = tested(bundles | learner.baselines(), subjects, run.device, run.say, run.progress)
    for title, predicted in learner.comparisons(examples, [prepared.examples[one] for one in subjects]).items():
        answers = [
            Answer(one.patient, outcome_in(task, one.values) | {"predicted": own}, groups_of(one))
            for one, own in zip(subjects, predicted, strict=True)
            if np.isfinite(own)
        ]
        results.append(Results(title, task, answers))
    return results


def _written(
    bundles: dict[str, Bundle],
    learner: Learner,
    prepared: Prepared,
    trained: set[str],
    results: list[Results],
    folds: int,
    out: Path,
) -> Bundle:
    recipe, (bundle, *variants) = learner.recipe, bundles.values()
    tested_count, held_out = len(results[0].by_patient), {one.patient for one in prepared.examples} - trained
    seen = {digest for patient, own in prepared.digests.items() for digest in own if patient not in held_out}
    limit = f"It was trained on {len(trained)} of this site's patients. {recipe.limit}".strip()
    own_structures = {"PTV_3000": "No set-up margin is added. The hippocampi follow this site's style."}
    whose = f"{len(trained)} of the site's patients, seed {learner.run.seed}."
    bundle = bundle.with_card(
        training_data=f"{bundle.card.training_data} {whose}".strip(),
        main_limit=limit,
        structure_limits=bundle.card.structure_limits | own_structures if bundle.card.task == "brain" else {},
        trained_on=tuple(sorted(seen.union(bundle.card.trained_on))),
        beats_chance=None,
    )
    data = f"{tested_count} patients in {folds} outer folds" if folds > 1 else f"{tested_count} held-out patients"
    bundle = with_results(bundle, data, results)
    for name, variant in zip(list(bundles)[1:], variants, strict=True):
        variant.copied(out / VARIANTS / name)
    replace_file(out / "report.html", model_report(bundle.card, data, results))
    return bundle.copied(out)
