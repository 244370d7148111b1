"""Whose images these are. Each host keeps it in sight."""

from typing import Any

from OncoDLLib import DISCLAIMER
from OncoDLLib.core.patient import Patient, readable_date
from OncoDLLib.panels import widgets
from OncoDLLib.panels.binding import qt
from OncoDLLib.panels.workspace import Workspace


class PatientBanner:
    def __init__(self, workspace: Workspace, parent: Any = None) -> None:
        self._workspace = workspace
        self.widget = qt.QFrame(parent)
        self.widget.setSizePolicy(qt.QSizePolicy.Policy.Expanding, qt.QSizePolicy.Policy.Preferred)
        self.widget.setObjectName("patientBanner")
        self.widget.setStyleSheet("#patientBanner { background: #122236; } QLabel { background: none; }")
        self.name = widgets.label(self.widget, "color: white; font-size: 13pt; font-weight: 600;")
        self.details = widgets.label(self.widget, "color: #b9cbe0;")
        disclaimer = widgets.label(self.widget, "color: #e6b85c;")
        disclaimer.setText(DISCLAIMER)
        layout = qt.QGridLayout(self.widget)
        layout.setContentsMargins(12, 4, 12, 4)
        layout.setVerticalSpacing(0)
        layout.addWidget(self.name, 0, 0)
        layout.addWidget(self.details, 1, 0, 1, 2)
        layout.addWidget(disclaimer, 0, 1)
        layout.setColumnStretch(0, 1)
        disclaimer.setWordWrap(False)
        disclaimer.setMinimumWidth(0)
        workspace.listeners.append(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        review = self._workspace.review
        if review is None:
            name, details = "No patient open", "OncoDL"
        elif review.image.source.patient == Patient():
            name, details = review.image.source.summary, "An image file names no patient."
        else:
            source = review.image.source
            born = source.patient.birth_date and f"Born {readable_date(source.patient.birth_date)}"
            sex = source.patient.sex and f"Sex {source.patient.sex}"
            name, details = str(source.patient), "   |   ".join(filter(None, [born, sex, source.summary]))
        self.name.setText(name)
        self.details.setText(details)
