"""Running the oncodl command as a user would."""

import os
import subprocess
import sys

from Testing.support.data import ROOT


def start(*arguments, **options):
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "OncoDLLib.cli", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment, **options
    )


def oncodl(*arguments, refused=False, **options):
    """What it printed, or with refused, its one message."""
    with start(*arguments, **options) as process:
        printed, complaint = process.communicate()
    assert (process.returncode != 0) == refused, complaint
    assert "Traceback" not in complaint and bool(complaint) == refused, complaint
    return complaint if refused else printed
