"""Fine-tuning on four of the labelled MR scans, measured on the other two."""

import time

from OncoDLLib.workflow.contoured_scans import scans_in
from OncoDLLib.workflow.fine_tuning import fine_tune_hippocampus

from Testing.support.accuracy import write_labelled_cohort


def run(scratch, options):
    scans, started = scans_in(write_labelled_cohort(scratch / "cohort", 6), "MR"), time.perf_counter()
    bundle = fine_tune_hippocampus(scans, scratch / "model", say=lambda _: None)
    print(f"  {bundle.card.results[0].result}; {time.perf_counter() - started:.0f} s")
