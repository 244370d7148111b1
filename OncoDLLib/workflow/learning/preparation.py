"""Preparing a cohort for a learner, once, with every problem told before training starts."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat

import joblib

from OncoDLLib import __version__
from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import data_folder
from OncoDLLib.models.bundle import Bundle
from OncoDLLib.models.recipe import OUTCOME_TASKS
from OncoDLLib.tasks.learned.scores import refuse_other_sites
from OncoDLLib.training.learners.learner import Example, Learner
from OncoDLLib.training.outcomes import outcome_in
from OncoDLLib.workflow.learning.subjects import Subject
from OncoDLLib.workflow.roi_names import RoiNames

_MOST_AT_A_TIME, _OPEN_FILES = 8, 10_240

_Read = tuple[object, frozenset[str], bool]
"""What the learner made of it, its images' digests, and whether it is labelled."""


@dataclass
class Prepared:
    examples: dict[Subject, Example] = field(default_factory=dict)
    unlabelled: list[Example] = field(default_factory=list)
    digests: dict[str, set[str]] = field(default_factory=dict)  # of each patient's images


def prepare(subjects: Sequence[Subject], learner: Learner, setting: object) -> Prepared:
    """setting is anything else that changes how the subjects are read."""
    task, run = learner.recipe.task, learner.run
    shared = (
        __version__,
        learner.preparation,
        setting,
        Bundle.open("head").card.checksum,
        repr(RoiNames.of_this_site()),
    )
    _allow_many_open_files()
    memory = joblib.Memory(data_folder() / "training" / "cache", mmap_mode="r", verbose=0)
    cached = memory.cache(_prepared, ignore=["subject", "learner"])

    def read(subject: Subject, is_labelled: bool) -> _Read | OncoDLError:
        try:
            if subject.problem:
                raise OncoDLError(subject.problem)
            if is_labelled and task in OUTCOME_TASKS:
                outcome_in(task, subject.values)
                refuse_other_sites(task, subject.values)
            return cached(shared, subject.key, is_labelled, subject, learner)
        except OncoDLError as error:
            return read(subject, False) if is_labelled and learner.learns_unlabelled else error

    threads = 1 if run.device.name == "mps" else min(joblib.cpu_count(), _MOST_AT_A_TIME)  # MPS is not thread-safe
    prepared, owners = Prepared(), dict[str, str]()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for done, (subject, found) in enumerate(
                zip(subjects, pool.map(read, subjects, repeat(True)), strict=True), 1
            ):
                run.progress(done / len(subjects), f"Reading the cohort: {done} of {len(subjects)}")
                if isinstance(found, OncoDLError):
                    run.say(f"Left out {subject.title}: {found}")
                    continue
                contents, digests, is_labelled = found
                if twins := {owners.setdefault(one, subject.patient) for one in digests} - {subject.patient}:
                    run.say(f"Left out {subject.title}: it has the same image as {twins.pop()}.")
                    continue
                example = Example(subject.patient, subject.key, contents, subject.values)
                prepared.digests.setdefault(subject.patient, set()).update(digests)
                if is_labelled:
                    prepared.examples[subject] = example
                else:
                    prepared.unlabelled.append(example)
        finally:
            pool.shutdown(cancel_futures=True)
    return prepared


def _allow_many_open_files() -> None:
    """Each prepared array is mapped from its file, and macOS starts at 256."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))


def _prepared(shared: object, key: str, is_labelled: bool, subject: Subject, learner: Learner) -> _Read:
    study = subject.load(learner.needs)
    return (learner.prepare if is_labelled else learner.prepare_unlabelled)(study), study.digests, is_labelled
