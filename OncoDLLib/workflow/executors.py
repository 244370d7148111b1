"""Where a cohort's patients are worked on: local processes, or a Dask cluster."""

from __future__ import annotations

import os
import queue
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError, plain_message
from OncoDLLib.workflow.cohort_jobs import Outcome, PatientJob, run_patient
from OncoDLLib.workflow.convert import ConvertOptions
from OncoDLLib.workflow.worker import Worker, WorkerStoppedError

_TRIES = 2
_DIED = "The process stopped each time it worked on this patient, perhaps for lack of memory."


@dataclass(frozen=True)
class PatientTask:
    patient: tuple[str, str]
    files: list[Path]
    staging: Path
    options: PatientJob

    def new_folder(self) -> Path:
        """Each try writes into its own."""
        return self.staging / uuid.uuid4().hex[:8]


Finished = tuple[PatientTask, Path, Outcome]


def run_locally(tasks: Sequence[PatientTask], workers: int | None) -> Iterator[Finished]:
    if not tasks:
        return
    cores = os.cpu_count() or 1
    # Each contouring process holds the model, on the GPU where there is one.
    count = min(len(tasks), workers or min(cores, 8 if isinstance(tasks[0].options, ConvertOptions) else 2))
    pool = [Worker(warm_for="run_patient", threads=max(1, cores // count)) for _ in range(count)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in pool:
        idle.put(worker)
    is_stopping = False

    def run(task: PatientTask) -> Finished:
        worker = idle.get()
        try:
            for _ in range(_TRIES):
                try:
                    return (
                        task,
                        (folder := task.new_folder()),
                        worker.call("run_patient", task.files, folder, task.options),
                    )
                except WorkerStoppedError:
                    if is_stopping:
                        break
            return task, task.new_folder(), Outcome([_DIED], [])
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        yield from (future.result() for future in as_completed([threads.submit(run, task) for task in tasks]))
    finally:
        is_stopping = True
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in pool:
            worker.stop()


def run_on_cluster(tasks: Sequence[PatientTask], scheduler: str) -> Iterator[Finished]:
    """The workers need OncoDL, and the same paths to the input and output. Dask reruns a dead worker's tasks."""
    try:
        import distributed
    except ImportError as error:
        raise OncoDLError('--scheduler needs Dask. In the OncoDL folder, run: pip install ".[cluster]"') from error
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OncoDLError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        # Dask shows and logs task keys, so they name no patient.
        futures = {client.submit(_run_remotely, task, key=f"oncodl-{uuid.uuid4().hex}"): task for task in tasks}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            task = futures.pop(future)
            try:
                folder, outcome = future.result()
            except Exception as error:
                cause = _DIED if isinstance(error, distributed.KilledWorker) else plain_message(error)
                folder, outcome = task.new_folder(), Outcome([cause], [])
            if not (outcome.failures or folder.exists()):
                outcome.failures.append("The worker's results are not in the output folder: it must be shared with it.")
            yield task, folder, outcome


def _run_remotely(task: PatientTask) -> tuple[Path, Outcome]:
    return (folder := task.new_folder()), run_patient(task.files, folder, task.options)
