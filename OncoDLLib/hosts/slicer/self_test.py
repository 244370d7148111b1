"""The module's self-test: the sample patient from contour to export, through the running module."""

import os
from pathlib import Path
from unittest import TestCase, mock

import slicer

from OncoDLLib.contours.margins import expand
from OncoDLLib.dicom.rtstruct.reader import read_structure_set
from OncoDLLib.panels.workspace import Workspace
from OncoDLLib.scene.arrays import write_segment


def run_self_test(test: TestCase, workspace: Workspace, folder: Path) -> None:
    def finish() -> None:
        while workspace.job:
            slicer.app.processEvents()
        test.assertEqual(workspace.error, "")

    with mock.patch.dict(os.environ, ONCODL_HOME=str(folder)):  # the user's own cases are left alone
        try:
            workspace.open_demo()
            finish()
            workspace.contour()
            finish()
            review, shown = workspace.review, workspace.shown
            assert review and shown and review.image.source.series
            left, right = review.masks["Hippocampus_L"], review.masks["Hippocampus_R"]
            test.assertGreater(left.centroid_mm[0], right.centroid_mm[0] + 30)

            edited = expand(left, 1.0)
            write_segment(shown.drawn_node, "Hippocampus_L", edited)
            workspace.reviewing.accept_all()
            workspace.exporting.export(folder / "export")
            finish()
            assert workspace.receipt
            exported = read_structure_set(workspace.receipt.files[0])
            test.assertEqual([roi.name for roi in exported.rois], list(review.records))
            test.assertTrue(exported.mask(exported.rois[0], review.image.source.series).same_voxels(edited))
        finally:
            workspace.close()
