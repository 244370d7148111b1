"""Contour QA over a cohort: does disagreement with the model pick out the contours that a reference would fail?"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.files import replace_file, safe_name, write_new_files
from OncoDLLib.core.markup import table, tag
from OncoDLLib.core.plots import BLUE, GREY, ORANGE, RED, Trace, plot
from OncoDLLib.core.statistics import auc, bootstrap_interval, roc_curve
from OncoDLLib.core.tables import encode_csv
from OncoDLLib.dicom.identity import UNREVIEWED_LABEL
from OncoDLLib.dicom.scan import Contents, files_under, scan_files
from OncoDLLib.workflow.export import Receipt
from OncoDLLib.workflow.images import sources_in
from OncoDLLib.workflow.protocol import Protocol
from OncoDLLib.workflow.qa.comparison import ANATOMICAL_NOTE, COLUMNS, RTOG_LIMIT_MM, SIDES, compare, lint_set
from OncoDLLib.workflow.qa.contour_sets import ContourSet
from OncoDLLib.workflow.reports.page import html_page, paragraphs

TABLE_NAME, PAGE_NAME = "qa.csv", "qa.html"
_RESULTS = "patients"
_FEW = 10


@dataclass(frozen=True)
class QaJob:
    protocol: str
    model: str | None
    device: str
    references: Mapping[str, tuple[tuple[Path, int], ...]]  # by patient ID: each file, and when it changed

    @classmethod
    def of(cls, protocol: str, model: str | None, device: str, reference_folder: Path | None) -> QaJob:
        found: dict[str, tuple[tuple[Path, int], ...]] = {}
        for one in scan_files(files_under(reference_folder.resolve())).structure_sets if reference_folder else []:
            found[one.patient.id] = (*found.get(one.patient.id, ()), (one.path, one.path.stat().st_mtime_ns))
        if reference_folder and not found:
            raise OncoDLError(f"{reference_folder} holds no structure set.")
        return cls(protocol, model, device, found)

    def results(self, contents: Contents, out: Path) -> Iterator[Receipt | OncoDLError]:
        from OncoDLLib.workflow.contouring import contour

        references = {path for files in self.references.values() for path, _ in files}
        checked = [
            (source, found)
            for source in sources_in(contents)
            for found in source.structure_sets
            if found.label != UNREVIEWED_LABEL and found.path.resolve() not in references
        ]
        if not checked:
            raise OncoDLError("There is no structure set with its images.")
        rows, notes = [], []
        for source, found in checked:
            drawn = ContourSet.of_rtstruct(found.path, source.series)
            image = source.load()
            proposal = contour(image.volume, self.protocol, model=self.model, device=self.device)
            against = {"model": ContourSet.of_proposal(image, proposal)}
            own_references = self.references.get(source.patient.id, ())
            if len(own_references) == 1:
                against["reference"] = ContourSet.of_rtstruct(own_references[0][0], source.series)
            elif self.references:
                notes.append(f"There are {len(own_references)} reference sets for this patient, so none was used.")
            for kind, other in against.items():
                rows += [
                    {"patient_id": source.patient.id, "set": drawn.title, "against": kind, "structure": name}
                    | asdict(pair.agreement)
                    for name, pair in compare(other, drawn).pairs.items()
                ]
            notes += [f"{drawn.title}: {fault.text}" for fault in lint_set(drawn)]
        path = out / _RESULTS / f"{safe_name(contents.series[0].patient.id)}_{out.name}.json"
        write_new_files({path: json.dumps(rows).encode()})
        yield Receipt("", [path], {}, notes)


def summarise(files: list[Path], out: Path) -> list[str]:
    """Write the table and the page from the patients' results. Returns the headline."""
    rows = [row for path in files for row in json.loads(path.read_text("utf-8"))]
    rows.sort(key=lambda row: (row["patient_id"], row["set"]))
    keys = ["patient_id", "set", "against", "structure", *(attribute for attribute, _ in COLUMNS.values())]
    cells = ([*(row[key] for key in keys), _verdict(row)] for row in rows)
    replace_file(out / TABLE_NAME, encode_csv([[*keys, "rtog_0933"], *cells]))
    lines, roc = _roc(rows)
    parts = [
        *paragraphs([f"{len({row['patient_id'] for row in rows})} patients. {ANATOMICAL_NOTE}"]),
        *_spread(rows),
        tag("h2", "Disagreement with the model as a test for failing the reference"),
        *paragraphs(lines),
        *roc,
        tag("h2", "Each contour"),
        table(
            ["Patient", "Set", "Against", "Structure", "Dice", "HD mm", "RTOG 0933"],
            (
                [*(row[key] for key in keys[:4]), f"{row['dice']:.3f}", f"{row['hausdorff_mm']:.1f}", _verdict(row)]
                for row in rows
            ),
        ),
    ]
    replace_file(out / PAGE_NAME, html_page("Contour QA", parts))
    return lines


def _verdict(row: dict[str, Any]) -> str:
    return "" if row["structure"] not in SIDES.values() else "fail" if _fails(row) else "pass"


def _fails(row: dict[str, Any]) -> bool:
    return bool(row["hausdorff_mm"] > RTOG_LIMIT_MM + 1e-6)


def _spread(rows: list[dict[str, Any]]) -> Iterator[Element]:
    for kind in ("model", "reference"):
        groups: dict[str, list[dict[str, Any]]] = {}
        for row in (row for row in rows if row["against"] == kind):
            groups.setdefault(row["structure"], []).append(row)
        if not groups:
            continue
        yield tag("h2", f"Against the {kind}")
        shown = ("Dice", "HD mm", "HD95 mm", "ASD mm")
        yield table(
            ["Structure", "Count", *(f"{heading}: median (quartiles)" for heading in shown)],
            ([name, str(len(own)), *(_quartiles(own, *COLUMNS[one]) for one in shown)] for name, own in groups.items()),
        )
        widest_mm = 1.1 * max(RTOG_LIMIT_MM, *(row["hausdorff_mm"] for own in groups.values() for row in own))
        colours = {spec.name: spec.colour for spec in Protocol.known_structures()}
        dots = [
            Trace(
                name,
                [row["hausdorff_mm"] for row in own],
                [row["dice"] for row in own],
                colours.get(name, BLUE),
                "dots",
            )
            for name, own in groups.items()
        ]
        limit = Trace("7 mm", [RTOG_LIMIT_MM] * 2, [0, 1], RED, "dashed")
        yield plot(
            [limit, *dots], "Hausdorff distance (mm)", "Dice", x_range=(0, widest_mm), y_range=(0, 1), size=(700, 280)
        )


def _quartiles(rows: list[dict[str, Any]], key: str, decimals: int) -> str:
    return "{1:.{3}f} ({0:.{3}f} to {2:.{3}f})".format(
        *np.percentile([row[key] for row in rows], [25, 50, 75]), decimals
    )


def _roc(rows: list[dict[str, Any]]) -> tuple[list[str], list[Element]]:
    """One point for each structure set: its worse side."""
    sets: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = {}
    for row in (row for row in rows if row["structure"] in SIDES.values()):
        sets.setdefault((row["patient_id"], row["set"]), {}).setdefault(row["against"], []).append(row)
    judged = [one for one in sets.values() if len(one.get("model", ())) == len(one.get("reference", ())) == 2]
    fails = np.array([any(map(_fails, one["reference"])) for one in judged], bool)
    if not judged:
        return ["No ROC: no set has both hippocampi and a reference."], []
    lines = [f"{fails.sum()} of {len(fails)} sets fail RTOG 0933 against the reference."]
    if fails.all() or not fails.any():
        return [*lines, "No ROC: it needs both passes and failures."], []
    traces = [Trace("", [0, 1], [0, 1], GREY, "dashed")]
    for title, key, sign, colour in (("Hausdorff distance", "hausdorff_mm", 1, BLUE), ("Dice", "dice", -1, ORANGE)):
        scores = np.array([max(sign * row[key] for row in one["model"]) for one in judged])
        low, high = bootstrap_interval(auc, fails, scores)
        lines.append(f"{title} to the model: AUC {auc(fails, scores):.2f} (95 % interval {low:.2f} to {high:.2f}).")
        traces.append(Trace(title, *roc_curve(fails, scores), colour, "bold"))
    if min(fails.sum(), (~fails).sum()) < _FEW:
        lines.append(f"With under {_FEW} passes or failures, the intervals are too narrow.")
    return lines, [
        plot(traces, "False positive rate", "True positive rate", x_range=(0, 1), y_range=(0, 1), size=(320, 300))
    ]
