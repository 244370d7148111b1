"""Speed beside the peers, and accuracy: python -m Testing.benchmarks [PART ...]"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

PARTS = (
    "interfaces", "dicom", "department", "model", "checks", "tumours", "lungs", "radiomics", "imported", "accuracy",
    "window", "walkthrough", "fine_tuning", "training",
)  # fmt: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--model", default="head", help="the bundle whose accuracy is measured")
parser.add_argument("--hippodeep", type=Path, help="a copy of hippodeep_pytorch, to time beside ours")
parser.add_argument("--dicompyler", metavar="PYTHON", help="a Python that has dicompyler-core and pydicom 2")
parser.add_argument("--recipe", action="append", help="for training; all by default")
options = parser.parse_args()
for part in options.parts or PARTS:
    print(f"\n{part}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONCODL_HOME"] = scratch
        importlib.import_module(f"Testing.benchmarks.{part}").run(Path(scratch), options)
