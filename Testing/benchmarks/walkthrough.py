"""Each clinical task in the desktop app, by its buttons: each step's time, and the longest that the window froze."""

import shutil
import time

import numpy as np

from OncoDLLib.core.grid import Grid
from OncoDLLib.core.volume import Volume
from OncoDLLib.workflow.images import open_image
from Testing.support.breathing import Breath, write_4dct
from Testing.support.data import dicom_case
from Testing.support.display import click, settle, virtual_display
from Testing.support.doses import write_dose
from Testing.support.pet import head_and_neck_pet, write_pet_ct
from Testing.support.servers import name_destination, storescp


def run(scratch, options):
    with virtual_display(), storescp(scratch / "planning") as port:
        from qtpy.QtCore import QTimer

        from OncoDLLib.hosts.desktop.application import application
        from OncoDLLib.hosts.desktop.window import MainWindow

        name_destination(port)
        application()
        window, beats = MainWindow(), []
        window.show()
        timer = QTimer(interval=2)
        timer.timeout.connect(lambda: beats.append(time.perf_counter()))
        timer.start()
        for title, act in steps(window, scratch):
            settle(window.workspace)
            beats[:] = [time.perf_counter()]
            act()
            settle(window.workspace)
            taken_s, frozen_ms = beats[-1] - beats[0], 1000 * np.diff(beats).max()
            print(f"  {title:44} {taken_s:5.1f} s, frozen for {frozen_ms:4.0f} ms", window.workspace.error, flush=True)
        window.close()


def steps(window, scratch):
    from Testing.support import desktop

    workspace, panel = window.workspace, window.panel
    window.confirm, window.choose_folder = lambda _: True, lambda *_: scratch / "out"

    def opening(folder, **options):
        return lambda: workspace.open_path(folder, **options)

    def clicking(button):
        return lambda: click(button)

    series = open_image(case := shutil.copytree(dicom_case("rt-headneck-ihero"), scratch / "head")).source.series
    coarse = Grid.centred((90, 90, 90), np.add(series.grid.corners_mm().mean(0), (0, 0, 80)), np.eye(3)[::-1] * 3)
    write_dose(case / "dose.dcm", series, Volume(np.indices(coarse.shape).sum(0) / 8, coarse))
    yield "Open a planning CT", opening(case)
    yield "Contour the hippocampi", clicking(panel.contour.contour_button)
    desktop.use_tool(window, "Paint")
    yield (
        "Paint a dab",
        lambda: desktop.drag(window, [np.add(workspace.review.masks["Hippocampus_L"].inner_point_mm, (7, 0, 0))]),
    )
    desktop.use_tool(window, "Navigate")
    yield "Accept one", clicking(panel.structures.accept_button)
    yield "Accept all", clicking(panel.structures.accept_all_button)
    yield "Send", clicking(panel.export.export_button)
    panel.contour.protocol.setCurrentIndex(panel.contour.protocol.count() - 1)
    yield "Contour the whole brain", clicking(panel.contour.contour_button)
    yield "Select the brain", lambda: workspace.select("Brain")
    panel.edit.operation.setCurrentText("Grow by")
    yield "Grow it", clicking(panel.edit.apply_button)
    yield "Compare with the clinic's contours", clicking(panel.compare.compare_button)
    yield "Evaluate a simulated dose", clicking(panel.dose.evaluate_button)
    yield "Write the report", clicking(panel.sign.report_button)

    yield "Open a PET/CT", opening(dicom_case("pet-ct-mr-sts002"), modality="CT")
    yield "New lesion", clicking(panel.tumour.mode_buttons["new"])
    pet = workspace.lesioning.pet
    workspace.look_at(hottest_mm := pet.grid.to_patient(np.unravel_index(pet.voxels.argmax(), pet.grid.shape)))
    yield "Click on it", lambda: desktop.drag(window, [hottest_mm])
    yield "Mark it", clicking(panel.tumour.mark_buttons["GTVp"])

    yield (
        "Open a head and neck CT with a simulated PET",
        opening(write_pet_ct(scratch / "pet", head_and_neck_pet(1)[0])),
    )
    yield "Find the lesions", clicking(panel.tumour.find_button)
    yield "Mark one", clicking(panel.tumour.mark_buttons["GTVp"])
    fields = panel.predict.forms["head and neck"].fields
    fields["tnm_edition"].setCurrentText("TNM 8")
    workspace.page = "Predict"
    yield "Predict HPV and survival", lambda: fields["site"].setCurrentText("Tonsil")

    yield "Open a 4DCT with a simulated breath", opening(write_4dct(scratch / "4d", Breath(3)), series="3")
    yield "Map perfusion", clicking(panel.lungs.map_button)
