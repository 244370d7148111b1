"""Mapping lung function. Importing this loads torch; windows reach it through the worker."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.core.volume import Volume
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.device import Device, run_with_cpu_fallback
from OncoDLLib.tasks.lung.anatomy import Thorax
from OncoDLLib.tasks.lung.function import FunctionMap
from OncoDLLib.tasks.lung.perfusion import carried, map_function
from OncoDLLib.workflow.lung_function import MappedLungs
from OncoDLLib.workflow.protocol import ModelUse, Protocol
from OncoDLLib.workflow.settings import site_bundle


def map_lungs(
    exhale: Volume,
    inhale: Volume,
    planning: Volume | None = None,
    *,
    model: str | Path | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> list[MappedLungs]:
    """On the exhale CT and, if there is one, on the planning CT. All are of one patient.

    With a model that a recipe made, the perfusion is its own; the ventilation is always from the registration.
    """
    bundle = site_bundle("perfusion", model)
    bundle.card.refuse_unless_for("perfusion")
    progress(0.05, "Finding the lungs")
    images = [exhale, inhale, *filter(None, [planning])]
    with ThreadPoolExecutor() as pool:
        exhaled, inhaled, *planned = pool.map(Thorax.of, images)
        drawn = [
            pool.submit(one.findings, image.grid) for one, image in zip([exhaled, *planned], images[::2], strict=True)
        ]

        def maps(on: Device) -> list[FunctionMap]:
            own = map_function(exhaled, inhaled, on.name, lambda done, step: progress(0.2 + 0.7 * done, step))
            if bundle.card.recipe:
                from OncoDLLib.tasks.learned.perfusion import UNIT, perfusion_by_recipe

                own = replace(own, perfusion=perfusion_by_recipe(exhale, inhale, exhaled, bundle, on), unit=UNIT)
            return [own, *(carried(own, exhaled, one, on.name) for one in planned)]

        found, used = run_with_cpu_fallback(maps, device)
    lungs, card = Bundle.open("lungs").card, bundle.card
    return [
        MappedLungs(
            mapped,
            ModelUse.of(card, used.name, mapped.flags),
            Protocol.named("lungs").proposal(findings.result(), image.grid, lungs, "cpu"),
        )
        for mapped, findings, image in zip(found, drawn, images[::2], strict=True)
    ]
