"""The MRML nodes that show one review. The case is the record; these are only a view of it."""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

import slicer

from OncoDLLib.contours.gaps import GapFilledView
from OncoDLLib.core.mask import Mask
from OncoDLLib.core.regular_view import RegularView
from OncoDLLib.core.structure import Colour
from OncoDLLib.core.windows import windows_for
from OncoDLLib.scene.arrays import (
    add_volume_node,
    image_data,
    nodes_of,
    read_segment,
    remove_node,
    segment_version,
    set_window,
    write_segment,
)
from OncoDLLib.scene.saved_work import WORK_ATTRIBUTE, saved_work_in
from OncoDLLib.scene.surfaces import Surfaces, solid_of
from OncoDLLib.workflow.case_format import StructureRecord
from OncoDLLib.workflow.images import Image
from OncoDLLib.workflow.review import Review
from OncoDLLib.workflow.snapshot import Snapshot

IMAGE_ATTRIBUTE = "OncoDL.Image"  # on each of our nodes: the fingerprint of its image
_MOST_ML_IN_3D = 500
_ready_voxels: WeakKeyDictionary[Image, Any] = WeakKeyDictionary()


def ready_to_show(image: Image) -> Image:
    """The slow part of opening it, for a job's thread."""
    _ready_voxels[image] = image_data(RegularView(image.volume.grid).image(image.volume).voxels)
    return image.fingerprinted()


def ready_to_draw(masks: Iterable[Mask]) -> None:
    """The same for its structures."""
    for mask in filter(_is_shown_in_3d, masks):
        solid_of(mask)


def _is_shown_in_3d(mask: Mask) -> bool:
    """A large one would hide the rest, and slow each edit."""
    return 0 < mask.volume_ml < _MOST_ML_IN_3D


class CaseScene:
    """Drawn and derived structures live in two segmentations, so that no tool, nor undo, can reach a derived one."""

    def __init__(self, scene: Any, review: Review, on_edit: Callable[[], None], *, fill_gaps: bool = False) -> None:
        self.scene, self._review, self._on_edit = scene, review, on_edit
        self.view = (GapFilledView if fill_gaps else RegularView)(review.image.volume.grid)
        # For each segment, the case's mask and the segment's version when the two last agreed.
        self._agreed: dict[str, tuple[Mask, int]] = {}
        self._is_writing = False
        for snapshot in saved_work_in(scene):
            snapshot.restore(review)
        self._remove_nodes()  # those that a saved scene brought along

        source = review.image.source
        name = f"OncoDL {source.patient.id} {source.modality}" if source.series else f"OncoDL {source.summary}"
        ready = None if fill_gaps else _ready_voxels.pop(review.image, None)
        voxels = ready or image_data(self.view.image(review.image.volume).voxels)
        self.volume_node = add_volume_node(scene, self.view.grid, voxels, name)
        self.windows = windows_for(review.image.volume, is_suv=review.image.suv is not None)
        self.set_window()
        self.drawn_node = self._add_segmentation(f"{name} structures")
        self.derived_node = self._add_segmentation(f"{name} derived")
        self.guide_node = self._add_segmentation(f"{name} guides")  # uncertainty, and contours to compare with
        self.guide_node.GetDisplayNode().SetOpacity2DFill(0.45)
        self.guide_node.GetDisplayNode().SetSliceIntersectionThickness(1)
        for node in (self.guide_node, self.guide_node.GetDisplayNode()):
            node.SetSaveWithScene(False)
        self.solids, self.isodoses = Surfaces(scene, in_slices=False), Surfaces(scene, in_slices=True)
        self._solid_masks: dict[str, Mask | None] = {}
        for node in self.nodes:
            node.SetAttribute(IMAGE_ATTRIBUTE, review.image.fingerprint)

        events = slicer.vtkSegmentation
        self._observers = [
            (segmentation, segmentation.AddObserver(event, self._on_segmentation_changed))
            for segmentation in (self.drawn_node.GetSegmentation(), self.derived_node.GetSegmentation())
            for event in (events.SourceRepresentationModified, events.SegmentModified, events.SegmentRemoved)
        ]

    @property
    def nodes(self) -> list[Any]:
        return [self.volume_node, self.drawn_node, self.derived_node, self.guide_node]

    def close(self) -> None:
        for segmentation, observer in self._observers:
            segmentation.RemoveObserver(observer)
        self.solids.clear()
        self.isodoses.clear()
        if not self.scene.IsClosing():
            self._remove_nodes()

    def set_window(self, name: str = "") -> None:
        """One of its presets; for any other name, the first."""
        self.window_name = name if name in self.windows else next(iter(self.windows))
        set_window(self.volume_node, self.windows[self.window_name])

    def set_contours_visible(self, visible: bool) -> None:
        for node in (self.drawn_node, self.derived_node, self.guide_node):
            node.GetDisplayNode().SetVisibility(visible)
        self.isodoses.set_visible(visible)

    def show_guide(self, name: str, mask: Mask | None, colour: Colour, *, filled: bool = False) -> None:
        segmentation, display = self.guide_node.GetSegmentation(), self.guide_node.GetDisplayNode()
        if segmentation.GetSegment(name):
            segmentation.RemoveSegment(name)
        if mask:
            segmentation.AddEmptySegment(name, name, [channel / 255 for channel in colour])
            write_segment(self.guide_node, name, self.view.mask(mask))
            display.SetSegmentOpacity2DFill(name, float(filled))
            display.SetSegmentOpacity2DOutline(name, float(not filled))

    def take_edits(self) -> dict[str, Mask]:
        """The drawn structures that differ from the case, on the native grid. Follow with refresh."""
        edits = {}
        for name, (mask, version) in self._agreed.items():
            if self.drawn_node.GetSegmentation().GetSegment(name) and segment_version(self.drawn_node, name) != version:
                edited = self.view.apply_edit(mask, read_segment(self.drawn_node, name, self.view.grid))
                if not edited.same_voxels(mask):
                    edits[name] = edited
        return edits

    def refresh(self, selected: str | None = None) -> None:
        """Make the segments what the case says."""
        self._is_writing = True
        try:
            records = self._review.records
            for name in list(self._agreed):
                node = self._node_for(records[name]) if name in records else None
                for other in (self.drawn_node, self.derived_node):
                    if other is not node and other.GetSegmentation().GetSegment(name):
                        other.GetSegmentation().RemoveSegment(name)
                        self._agreed.pop(name, None)
                        self._solid_masks.pop(name, None)
                        self.solids.remove(name)
            for name, record in records.items():
                self._refresh_segment(record, is_selected=name == selected)
        finally:
            self._is_writing = False

    def record_work(self) -> None:
        """Put the review's state where a saved scene will carry it. MRML gives no notice before it saves."""
        self.drawn_node.SetAttribute(WORK_ATTRIBUTE, Snapshot.of(self._review).to_text())

    def _refresh_segment(self, record: StructureRecord, *, is_selected: bool) -> None:
        name, node, recipe = record.name, self._node_for(record), record.spec.recipe
        segmentation = node.GetSegmentation()
        if not segmentation.GetSegment(name):
            segmentation.AddEmptySegment(name, name)
        segmentation.GetSegment(name).SetName(name)
        segmentation.GetSegment(name).SetColor([channel / 255 for channel in record.spec.colour])
        mask, agreed = self._review.masks[name], self._agreed.get(name)
        if not (agreed and agreed[0] is mask and agreed[1] == segment_version(node, name)):
            if not (wanted := self.view.mask(mask)).same_voxels(read_segment(node, name, self.view.grid)):
                write_segment(node, name, wanted)
            self._agreed[name] = mask, segment_version(node, name)
        covers_its_sources = recipe is not None and not recipe.margin_mm
        is_shown, display = not (record.state == "rejected" or covers_its_sources), node.GetDisplayNode()
        display.SetSegmentVisibility(name, is_shown or is_selected)
        display.SetSegmentOpacity2DFill(name, 1.0 if is_selected else 0.0)
        if self._solid_masks.get(name) is not (solid := mask if is_shown else None):
            self._solid_masks[name] = solid
            if solid and _is_shown_in_3d(solid):
                self.solids.show_mask(name, solid, record.spec.colour, 0.25 if recipe else 1)
            else:
                self.solids.remove(name)

    def _node_for(self, record: StructureRecord) -> Any:
        return self.derived_node if record.spec.recipe else self.drawn_node

    def _add_segmentation(self, name: str) -> Any:
        node = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(self.volume_node)
        display = node.GetDisplayNode()
        # Slices show the voxels that are exported, never the smoothed surface.
        display.SetPreferredDisplayRepresentationName2D("Binary labelmap")
        display.SetOpacity2DFill(0.15)
        display.SetSliceIntersectionThickness(2)
        return node

    def _remove_nodes(self) -> None:
        """Only this image's. Another's may be all that is left of a scene from another machine."""
        for node in nodes_of(self.scene, "vtkMRMLDisplayableNode"):
            if node.GetAttribute(IMAGE_ATTRIBUTE) == self._review.image.fingerprint:
                remove_node(self.scene, node)

    def _on_segmentation_changed(self, *_: object) -> None:
        if not self._is_writing:
            self._on_edit()
