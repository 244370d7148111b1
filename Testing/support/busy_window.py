"""A window that edits, accepts and exports two patients in turn until it is killed, and says what it has finished."""

import itertools
import sys
from pathlib import Path

from qtpy.QtWidgets import QApplication

from OncoDLLib.hosts.desktop.application import application
from OncoDLLib.hosts.desktop.window import MainWindow
from Testing.support.geometry import ball

LEFT = "Hippocampus_L"


def mask_for(grid, patient, turn):
    """Each patient's lies on another level, and each turn's has another size."""
    return ball(grid, (15, 0, 6 if patient == "A" else -6), 3 + turn % 7 / 2)


def main(folder, first_turn):
    application()
    window = MainWindow()
    window.workspace.worker.start = lambda: None  # no model is needed
    window.show()
    workspace = window.workspace

    def finish():
        while workspace.job:
            QApplication.processEvents()
        assert not workspace.error, workspace.error

    for turn in itertools.count(first_turn):
        workspace.open_path(folder / (patient := "AB"[turn % 2]))
        finish()
        review = workspace.review
        assert f"ID {patient}" in window.banner.name.text() and f" {patient} " in workspace.shown.volume_node.GetName()
        with workspace.action():
            review.edit(LEFT, mask_for(review.image.volume.grid, patient, turn))
        workspace.reviewing.accept_all()
        print(turn, flush=True)
        workspace.exporting.export(folder / "exported")
        finish()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
