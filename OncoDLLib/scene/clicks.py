"""Points that the user clicks in the views, through Slicer's own placing of markups."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from OncoDLLib.core.structure import Colour
from OncoDLLib.scene.arrays import LPS_RAS, add_passing_node, remove_node


class Clicks:
    """on_click gets each LPS position. The points shown are only those given to show."""

    def __init__(
        self, scene: Any, colour: Colour, on_click: Callable[[np.ndarray], None], *, as_line: bool = False
    ) -> None:
        self._scene, self._on_click, self._is_showing = scene, on_click, False
        self._node = add_passing_node(
            scene, f"vtkMRMLMarkups{'Line' if as_line else 'Fiducial'}Node", "Length" if as_line else "OncoDL clicks"
        )
        display = self._node.GetDisplayNode()
        for set_colour in (display.SetSelectedColor, display.SetActiveColor):
            set_colour(*(channel / 255 for channel in colour))
        display.SetPointLabelsVisibility(False)
        display.SetVisibility3D(False)
        display.SetGlyphScale(2.5)
        self._observer = self._node.AddObserver(self._node.PointPositionDefinedEvent, self._on_placed)

    @property
    def is_placing(self) -> bool:
        interaction, selection = self._singletons()
        return bool(
            interaction.GetCurrentInteractionMode() == interaction.Place
            and selection.GetActivePlaceNodeID() == self._node.GetID()
        )

    def start(self) -> None:
        interaction, selection = self._singletons()
        selection.SetReferenceActivePlaceNodeClassName(self._node.GetClassName())
        selection.SetActivePlaceNodeID(self._node.GetID())
        interaction.SetPlaceModePersistence(self._node.IsA("vtkMRMLMarkupsFiducialNode") == 1)
        interaction.SetCurrentInteractionMode(interaction.Place)

    def stop(self) -> None:
        if self.is_placing:
            self._singletons()[0].SwitchToViewTransformMode()

    def show(self, points_mm: Sequence[Sequence[float]]) -> None:
        self._is_showing = True
        for index in reversed(self._placed()):
            self._node.RemoveNthControlPoint(index)
        for point_mm in points_mm:
            self._node.SetNthControlPointLocked(
                self._node.AddControlPoint((np.array(point_mm) * LPS_RAS).tolist()), True
            )
        self._is_showing = False

    def close(self) -> None:
        self._node.RemoveObserver(self._observer)
        if not self._scene.IsClosing():
            self.stop()
            remove_node(self._scene, self._node)

    def _placed(self) -> list[int]:
        """Not the preview that follows the mouse."""
        indices = range(self._node.GetNumberOfControlPoints())
        return [
            index
            for index in indices
            if self._node.GetNthControlPointPositionStatus(index) == self._node.PositionDefined
        ]

    def _on_placed(self, *_: object) -> None:
        if not self._is_showing:
            for index in (index for index in self._placed() if not self._node.GetNthControlPointLocked(index)):
                self._node.SetNthControlPointLocked(index, True)
                self._on_click(np.array(self._node.GetNthControlPointPosition(index)) * LPS_RAS)

    def _singletons(self) -> tuple[Any, Any]:
        return self._scene.GetNodeByID("vtkMRMLInteractionNodeSingleton"), self._scene.GetNodeByID(
            "vtkMRMLSelectionNodeSingleton"
        )
