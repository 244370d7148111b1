"""Speed beside the peers, and accuracy: python -m Testing.benchmarks [--hippodeep FOLDER] [PART ...]"""

import argparse
import os
import tempfile
from pathlib import Path

from Testing.benchmarks import accuracy, dicom, model, window

PARTS = {"dicom": dicom.run, "model": model.run, "accuracy": accuracy.run, "window": window.run}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--hippodeep", type=Path, help="a copy of hippodeep_pytorch, to time beside ours")
options = parser.parse_args()
for part in options.parts or PARTS:
    print(f"\n{part}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONCODL_HOME"] = scratch
        PARTS[part](Path(scratch), options)
