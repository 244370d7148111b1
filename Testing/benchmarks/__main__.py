"""Speed beside the peers, and accuracy: python -m Testing.benchmarks [PART ...]"""

import argparse
import importlib
import os
import subprocess
import sys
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
if len(options.parts) == 1:
    print(f"\n{options.parts[0]}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONCODL_HOME"] = scratch
        importlib.import_module(f"Testing.benchmarks.{options.parts[0]}").run(Path(scratch), options)
else:  # a process each, since one can open only one display
    others = [word for word in sys.argv[1:] if word not in options.parts]
    sys.exit(
        max(
            subprocess.call([sys.executable, "-m", "Testing.benchmarks", one, *others])
            for one in options.parts or PARTS
        )
    )
