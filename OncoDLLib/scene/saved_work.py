"""The review state that travels inside a saved scene."""

from collections.abc import Sequence
from typing import Any

from OncoDLLib.scene.arrays import nodes_of
from OncoDLLib.workflow.snapshot import Snapshot

WORK_ATTRIBUTE = "OncoDL.Work"


def saved_work_in(scene: Any, apart_from: Sequence[Any] = ()) -> list[Snapshot]:
    nodes = [node for node in nodes_of(scene, "vtkMRMLSegmentationNode") if node not in apart_from]
    return [Snapshot.from_text(text) for node in nodes if (text := node.GetAttribute(WORK_ATTRIBUTE))]
