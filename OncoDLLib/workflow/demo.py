"""The sample patient: a CT simulated from the average head. Importing this loads torch."""

from pathlib import Path

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.image_files import read_image_file
from OncoDLLib.core.patient import Patient
from OncoDLLib.core.progress import Progress, no_progress
from OncoDLLib.dicom.series_writer import write_simulated_series
from OncoDLLib.training.average_head import AVERAGE_HEAD_FILE
from OncoDLLib.training.simulation import simulate_ct

_PATIENT = Patient(name="SIMULATED^Average head", id="ONCODL-DEMO", sex="O")
_SCANNER_GRID = Grid.centred((90, 256, 256), (0, 0, 17), np.diag([1.0, 1.0, 2.0])[::-1])


def write_demo_patient(folder: Path, progress: Progress = no_progress) -> Path:
    progress(0.2, "Simulating a head CT")
    scan = simulate_ct(read_image_file(AVERAGE_HEAD_FILE), _SCANNER_GRID, seed=0)
    progress(0.7, "Writing DICOM")
    write_simulated_series(scan, folder, _PATIENT)
    return folder
