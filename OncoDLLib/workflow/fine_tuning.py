"""From a site's contoured scans to its own hippocampus model, measured on patients that it never saw."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from OncoDLLib.contours.metrics import agreement
from OncoDLLib.contours.sides import swapped_sides
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import refuse_to_overwrite
from OncoDLLib.core.progress import no_progress
from OncoDLLib.core.statistics import bootstrap_interval
from OncoDLLib.models.bundle import Bundle, Measurement
from OncoDLLib.models.device import Device, choose_device
from OncoDLLib.models.inference import ready_segmenter
from OncoDLLib.tasks.brain.hippocampus import contour_hippocampi
from OncoDLLib.training.hippocampus import Example, fine_tuned
from OncoDLLib.workflow.contoured_scans import SIDES, Contoured, Scan

_LEAST_TO_TRAIN, _LEAST_TO_TEST, _TEST_SHARE, _LEAST_FOR_AN_INTERVAL = 2, 2, 0.2, 5
_LEAST_DICE = 0.15  # with the starting model; under it, the contour is of something else


def fine_tune_hippocampus(
    scans: Sequence[Scan],
    out: Path,
    *,
    steps: int = 300,
    test: Sequence[str] = (),
    start: str | Path = "head",
    seed: int = 0,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Bundle:
    """test names the patients to hold out; by default a fifth are. Every problem is told before training starts."""
    refuse_to_overwrite(out / "card.json")
    if unknown := set(test) - {scan.patient for scan in scans}:
        raise OncoDLError(f"There is no patient {unknown.pop()!r} to hold out.")
    bundle, on = Bundle.open(start), choose_device(device)
    examples, before, volumes_ml = {}, {}, {}
    for scan in scans:
        try:
            image, left, right = contoured = scan.load()
            before[scan] = _checked_scores(contoured, bundle, on)
            examples[scan] = Example.of(image, left, right, ready_segmenter(bundle, "fine", on))
            volumes_ml[scan] = left.volume_ml, right.volume_ml
        except OncoDLError as error:
            say(f"Left out {scan.title}: {error}")
    held_out = _held_out(sorted({scan.patient for scan in examples}), test, seed)
    trained = [scan for scan in examples if scan.patient not in held_out]
    count, modalities = len({scan.patient for scan in trained}), sorted({examples[scan].modality for scan in trained})
    say(f"Training on {count} patients, and holding out {', '.join(held_out)}.")
    weights = {name: bundle.weights(name) for name in bundle.card.networks}
    weights["fine"] = fine_tuned(bundle, [examples[scan] for scan in trained], steps, seed, on, say)

    def save(measured: str, results: Sequence[Measurement]) -> Bundle:
        limit, sizes_ml = (
            f"It follows this site's style, learnt from {count} patients. {measured}",
            np.ravel([volumes_ml[scan] for scan in trained]),
        )
        changes = {
            "version": bundle.card.version.removesuffix("+site") + "+site",
            "inputs": tuple(modalities),
            "training_data": f"{bundle.card.training_data} Then the fine network, for {steps} steps on {count} of "
            f"the site's patients, seed {seed}.",
            "licence": f"{bundle.card.licence}, and the terms of the site's data",
            "main_limit": limit,
            "structure_limits": bundle.card.structure_limits | {"PTV_3000": f"No set-up margin is added. {limit}"},
            "hippocampus_ml": (round(0.7 * sizes_ml.min(), 1), round(1.3 * sizes_ml.max(), 1)),
            "results": tuple(results),
        }
        Bundle.save(out, bundle.card.model_copy(update=changes), weights)
        return Bundle.open(out.resolve())

    tuned = save("It has not been measured.", [])
    pairs = [
        np.mean(
            [(before[scan], _scores_or_zero(scan.load(), tuned, on)) for scan in examples if scan.patient == patient], 0
        )
        for patient in held_out
    ]
    (old_dice, old_passes), (new_dice, new_passes) = np.transpose(pairs, (1, 2, 0))
    gains = new_dice - old_dice
    interval = " (95 % interval {:+.3f} to {:+.3f})".format(*bootstrap_interval(np.mean, gains)) * (
        len(gains) >= _LEAST_FOR_AN_INTERVAL
    )
    result = (
        f"Mean Dice {new_dice.mean():.3f}, against {old_dice.mean():.3f} before: {gains.mean():+.3f}{interval}, and "
        f"better in {(gains > 0).sum()}. Both sides within 7 mm in {new_passes.mean():.0%}, against "
        f"{old_passes.mean():.0%}"
    )
    verdict = "" if gains.mean() > 0 else ", which is no better than the model that it started from"
    return save(
        f"On {len(held_out)} others, mean Dice is {new_dice.mean():.2f}{verdict}.",
        [Measurement(data=f"Hippocampi of {len(held_out)} of the site's patients, never trained on", result=result)],
    )


def _held_out(patients: list[str], named: Sequence[str], seed: int) -> list[str]:
    count = max(round(_TEST_SHARE * len(patients)), _LEAST_TO_TEST)
    chosen = (
        [one for one in patients if one in named]
        if named
        else sorted(np.random.default_rng(seed).permutation(patients)[:count].tolist())
    )
    if len(chosen) < _LEAST_TO_TEST or len(patients) - len(chosen) < _LEAST_TO_TRAIN:
        raise OncoDLError(
            f"It takes {_LEAST_TO_TRAIN} patients to train on and {_LEAST_TO_TEST} to hold out, each with both "
            f"hippocampi. There are {len(patients)}, of whom {len(chosen)} would be held out."
        )
    return chosen


def _checked_scores(contoured: Contoured, bundle: Bundle, device: Device) -> tuple[float, float]:
    if any(mask.is_empty for mask in contoured[1:]):
        raise OncoDLError("A contour lies outside its image.")
    for problem in swapped_sides(dict(zip(SIDES, contoured[1:], strict=True))):
        raise OncoDLError(problem)
    if (scores := _scores(contoured, bundle, device))[0] < _LEAST_DICE:
        raise OncoDLError("Its contours are not where the hippocampi are. Check that they belong to this image.")
    return scores


def _scores_or_zero(contoured: Contoured, bundle: Bundle, device: Device) -> tuple[float, float]:
    try:
        return _scores(contoured, bundle, device)
    except OncoDLError:
        return 0, 0


def _scores(contoured: Contoured, bundle: Bundle, device: Device) -> tuple[float, float]:
    """The mean Dice, and whether both sides are within 7 mm."""
    image, *drawn = contoured
    found = contour_hippocampi(image, image, bundle, device, no_progress)
    sides = [agreement(own, found[name].mask) for name, own in zip(SIDES, drawn, strict=True)]
    return float(np.mean([one.dice for one in sides])), float(max(one.hausdorff_mm for one in sides) <= 7)
