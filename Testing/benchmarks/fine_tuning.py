"""Training on real scans: the hippocampus on four labelled MRs, measured on the other two, and lesions on sarcomas."""

import time

from Testing.support.accuracy import write_labelled_cohort
from Testing.support.commands import oncodl
from Testing.support.data import shared


def run(scratch, options):
    heads, sarcomas = write_labelled_cohort(scratch / "cohort", 6), shared("data/pet")
    for recipe, *arguments in (
        ("hippocampus", heads, "--modality", "MR"),
        ("gtv", sarcomas, "--leave-out", "pet_hgj001"),
    ):
        started = time.perf_counter()
        printed = oncodl("train", recipe, *arguments, "--out", scratch / recipe).splitlines()
        print(
            f"  train {recipe}: {time.perf_counter() - started:.0f} s",
            *(one for one in printed if "Dice" in one),
            sep="\n    ",
        )
