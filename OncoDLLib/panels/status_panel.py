"""The next step, the job in progress, what went wrong, and the overlay's colour scale."""

from typing import Any

from OncoDLLib.core.plots import colour_bar
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace

_CLICK_HINTS = {
    "new": "Click on the tumour.",
    "add": "Click on anything that the contour misses. Then mark it as GTVp or GTVn; Esc ends clicking.",
    "remove": "Click on anything that the contour should leave out. Esc ends clicking.",
}


class StatusPanel:
    def __init__(self, workspace: Workspace, parent: Any) -> None:
        self._workspace = workspace
        self.widget = qt.QWidget(parent)
        self.next_step = widgets.label(self.widget, widgets.STEP_STYLE)
        self.next_step.setMinimumHeight(44)  # two lines, so that the buttons below never move under the mouse
        self.error = widgets.label(self.widget, widgets.ERROR_STYLE)
        self.progress = qt.QProgressBar(self.widget)
        self.progress.setTextVisible(False)
        self.cancel_button = widgets.button(self.widget, "Cancel", "reject", self._cancel)
        self.scale = qt.QLabel(self.widget)
        self._scale_of: object = None
        layout = widgets.column(self.widget)
        layout.addWidget(self.next_step)
        layout.addLayout(widgets.row(self.progress, self.cancel_button))
        layout.addWidget(self.error)
        layout.addWidget(self.scale)

    def refresh(self) -> None:
        job = self._workspace.job
        self.next_step.setText(f"{job.step}…" if job else self._workspace.notice or _next_step(self._workspace))
        widgets.show_lines(self.error, [self._workspace.error])
        self.progress.setVisible(job is not None)
        self.progress.setValue(round(100 * job.fraction) if job else 0)
        self.cancel_button.setVisible(job is not None and job.can_cancel)
        overlay, fusion = self._workspace.fusing.overlay, self._workspace.fusing.fusion
        self.scale.setVisible(bool(overlay and overlay.colours))
        if (
            overlay
            and overlay.colours
            and fusion
            and self._scale_of != (scale := (overlay.window, fusion.overlay.source.key))
        ):
            self._scale_of, unit = scale, fusion.overlay.unit or fusion.overlay.source.summary
            widgets.show_drawing(self.scale, colour_bar(overlay.colours[::4], 0, overlay.window.width, unit))

    def _cancel(self) -> None:
        self._workspace.cancel()


def _next_step(workspace: Workspace) -> str:
    review = workspace.review
    if review is None:
        return "Choose the image to contour." if len(workspace.sources) > 1 else "Open a patient's images."
    if workspace.fusing.fusion and not workspace.fusing.fusion.alignment.approved:
        return "Check the registration in every view, then approve it."
    if workspace.ruler.is_measuring:
        return "Click on each end of the longest diameter."
    if not review.records and any(len(one) > 2 for one in workspace.perfusing.phase_choices.values()):
        return "Check the patient. Then map synthetic perfusion on the Lungs page."
    if mode := workspace.lesioning.mode:
        return _CLICK_HINTS[mode]
    if any(review.records[name].spec.is_unmarked for name in review.names_kept):
        return "Look at each lesion, and mark it as GTVp, GTVn or physiological."
    if not review.records and workspace.lesioning.pet:
        return "Check the patient. Then find the lesions, or click on one, on the Tumour page."
    has_mr = any(source.modality == "MR" for source in workspace.fusing.candidates)
    if not review.records and has_mr and not workspace.fusing.fusion and review.image.volume.modality == "CT":
        return "Choose the T1 MR as the overlay to contour on it, or press Contour to use the CT."
    if not review.records:
        return "Check the patient, then press Contour."
    if review.names_in("proposed", "edited"):
        if workspace.selected and review.state_shown(workspace.selected) == "draw by hand":
            return f"Draw {workspace.selected} by hand with Paint or Draw, or reject it."
        return "Check each structure on every slice, correct it, then accept it. Press ? for the keys."
    if not review.names_in("accepted"):
        return "All are rejected. Correct one, or contour again."
    if workspace.receipt:
        return "Done. Check the contours again after import."
    return (
        "Export the accepted structures." if review.sign_off else "Sign the review, and export the accepted structures."
    )
