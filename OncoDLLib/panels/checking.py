"""Contour and plan QA's part of the workspace. A result lasts only while what it was made from is unchanged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from OncoDLLib.contours.lint import Fault
from OncoDLLib.core.progress import Progress
from OncoDLLib.dose.gamma import Criteria, DoseComparison
from OncoDLLib.dose.scorecard import Scorecard
from OncoDLLib.workflow.images import Image, Source
from OncoDLLib.workflow.planning import propose
from OncoDLLib.workflow.qa.comparison import Comparison, compare, lint_set
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.qa.plan_check import (
    DEFAULT_SCORECARD,
    PlanCheck,
    compare_plans,
    gamma_lines,
    parse_prescription,
)
from OncoDLLib.workflow.reports.case_report import Checks

if TYPE_CHECKING:
    from OncoDLLib.panels.workspace import Workspace

_GUIDES = {"reference": (255, 255, 255), "compared": (255, 225, 0)}


@dataclass(frozen=True)
class SetChoice:
    title: str
    path: Path | None = None


THIS_CASE, THE_MODEL = SetChoice("This case's structures"), SetChoice("The model's own contours")


class Checking:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.checks = Checks()
        self.faults: list[Fault] | None = None
        self._added: list[SetChoice] = []
        self._made_from: object = None

    @property
    def sets(self) -> list[SetChoice]:
        if not (review := self._workspace.review):
            return []
        own = [SetChoice(f"{one.label} ({one.path.name})", one.path) for one in review.image.source.structure_sets]
        return [*[THIS_CASE] * bool(review.records), *own, *self._added]

    @property
    def doses(self) -> list[Source]:
        return [source for source in self._workspace.fusing.candidates if source.modality == "RTDOSE"]

    def add_set(self, path: Path) -> None:
        with self._workspace.action():
            self._added.append(SetChoice(path.name, path))

    def compare(self, reference: SetChoice, test: SetChoice) -> None:
        def done(comparison: Comparison) -> None:
            self._hide_pair()
            self.checks = replace(self.checks, comparison=comparison)

        self._start("Comparing", [reference, test], compare, done)

    def lint(self, choice: SetChoice) -> None:
        def done(faults: list[Fault]) -> None:
            self.faults = faults

        self._start("Checking the contours", [choice], lint_set, done)

    def show_worst_point(self, name: str) -> None:
        with self._workspace.action():
            if (comparison := self.checks.comparison) and (shown := self._workspace.shown):
                pair = comparison.pairs[name]
                for (guide, colour), mask in zip(_GUIDES.items(), (pair.reference, pair.test), strict=True):
                    shown.show_guide(guide, mask, colour)
                self._workspace.look_at(np.array(pair.agreement.worst_point_mm), around=pair.reference)

    def show_fault(self, fault: Fault) -> None:
        with self._workspace.action():
            if fault.point_mm:
                self._workspace.look_at(np.array(fault.point_mm))

    def evaluate(self, source: Source, choice: SetChoice, prescription: str) -> None:
        def work(contours: ContourSet) -> Checks:
            stated = parse_prescription(prescription) if prescription.strip() else None
            plan = PlanCheck.of(contours, source.load().fingerprinted())
            return Checks(None, plan, *plan.scores_or_reason(Scorecard.named(DEFAULT_SCORECARD), stated))

        def done(found: Checks) -> None:
            assert found.plan
            self.checks = replace(found, comparison=self.checks.comparison)
            self._workspace.fusing.show_aligned(found.plan.dose)

        self._start("Evaluating the dose", [choice], work, done)

    def compare_doses(self, other: Source, criteria: Criteria, within: str | None) -> None:
        if not (plan := self.checks.plan):
            return

        def done(result: DoseComparison) -> None:
            region = f" within {within}" * bool(within)
            self.checks = replace(self.checks, gamma_lines=[f"Against {other.summary}{region}.", *gamma_lines(result)])
            self._workspace.fusing.show_computed("Gamma", result.gamma)

        self._start(
            "Comparing the doses",
            [],
            lambda: compare_plans(plan.dose, other.load(), criteria, plan.contours, within),
            done,
        )

    def drop_if_stale(self) -> None:
        if self._made_from != (now := self._state()):
            self._made_from, self.checks, self.faults = now, Checks(), None
            self._hide_pair()
            if (fusion := self._workspace.fusing.fusion) and fusion.overlay.volume.modality == "GAMMA":
                self._workspace.fusing.close()

    def close(self) -> None:
        self._added = []

    def _state(self) -> object:
        review = self._workspace.review
        return review and (review.image.fingerprint, [(name, review.records[name].mask) for name in review.names_kept])

    def _hide_pair(self) -> None:
        if shown := self._workspace.shown:
            for guide, colour in _GUIDES.items():
                shown.show_guide(guide, None, colour)

    def _start(
        self, step: str, choices: list[SetChoice], work: Callable[..., object], done: Callable[..., None]
    ) -> None:
        workspace = self._workspace

        def finish(result: object) -> None:
            if self._state() == state:
                done(result)
            else:
                workspace.tell("A structure changed meanwhile. Run the check again.")

        with workspace.action():
            if (review := workspace.review) and (THE_MODEL not in choices or workspace.host.prepare_models()):
                state, own = self._state(), ContourSet.of_review(review)
                load = partial(self._load, review.image, own)
                workspace.start(step, lambda progress: work(*(load(one, progress) for one in choices)), finish)

    def _load(self, image: Image, own: ContourSet, choice: SetChoice, progress: Progress) -> ContourSet:
        if choice == THE_MODEL:
            contour, fusion = (
                partial(self._workspace.worker.call, "contour"),
                self._workspace.fusing.for_contouring("whole-brain"),
            )
            return ContourSet.of_proposal(image, propose(contour, image, fusion, "whole-brain", progress=progress))
        if choice.path is None:
            return own
        return replace(ContourSet.open(choice.path, image.source.series), images=image.volume.grid)
