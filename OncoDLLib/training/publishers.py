"""The public head and neck cohorts' own tables, put into the columns that a site's table would have."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime
from pathlib import Path

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.core.tables import read_table

Texts = dict[str, str]
_FAILED = ("Yes", "Persistent")


def published_rows(folder: Path) -> Iterator[Texts]:
    """From whichever of the tables are under the folder."""
    for pattern, reader in _READERS.items():
        for path in sorted(folder.rglob(pattern)):
            try:
                yield from reader(path)
            except (KeyError, ValueError) as error:
                raise OncoDLError(f"{path} is not laid out as its publisher's copy is: {error}.") from error


def _records(path: Path, *headings: str) -> Iterator[Texts]:
    table = read_table(path, headings.__contains__, " or ".join(headings))
    columns = {heading: table.headings.index(heading) for heading in table.headings}
    return ({heading: cells[column] for heading, column in columns.items()} for cells in table.rows.values())


def _radcure(path: Path) -> Iterator[Texts]:
    volumes = path.with_name("gtvp_volume.csv")
    sizes = _records(volumes, "patient_id") if volumes.exists() else []
    volumes_mm3 = {row["patient_id"]: row["original_shape_VoxelVolume"] for row in sizes}
    sites = ("Oropharynx", "Larynx", "Nasopharynx", "Unknown", "Hypopharynx", "Lip & Oral Cavity")
    for row in _records(path, "patient_id", "Ds Site", "RT Start"):
        ends = [row[f"Date {kind}"] for kind in ("Local", "Regional", "Distant") if row[kind] in _FAILED]
        ends += [row["Date of Death"]] * (row["Status"] == "Dead")
        end, start = (date.fromisoformat(one[:10]) for one in (min(ends, default=row["Last FU"]), row["RT Start"]))
        yield {
            "patient_id": row["patient_id"], "cohort": "RADCURE", "centre": "Toronto", "age": row["Age"],
            "sex": row["Sex"], "site": row["Ds Site"] if row["Ds Site"] in sites else "other",
            "subsite": row["Subsite"] * (row["Ds Site"] == "Oropharynx"), "tnm_edition": "7",
            "t": row["T"].removeprefix("r"), "n": row["N"], "m": row["M"], "ecog": row["ECOG PS"],
            "smoking": row["Smoking Status"].replace("non-drinker", ""), "pack_years": row["Smoking PY"],
            "hpv": row["HPV"], "chemo": row["Chemo?"], "gtvp_mm3": volumes_mm3.get(row["patient_id"], ""),
            "pfs_days": str(max((end - start).days, 1)), "pfs_event": str(bool(ends)),
            "split": row["RADCURE-challenge"],
        }  # fmt: skip


def _quebec(path: Path) -> Iterator[Texts]:
    kinds = {"Locoregional": "LR", "Distant": "DM", "Death": "Death"}
    for row in _records(path, "id", "tstage", "overall_hpv_status"):
        last = row["Time - diagnosis to Death (days)"] or row["Time - diagnosis to last follow-up(days)"]
        ends = [row[f"Time - diagnosis to {word} (days)"] or last for kind, word in kinds.items() if row[kind] == "1"]
        days = min(map(float, ends or [last])) - max(float(row["time4"]), 0)
        yield {
            "patient_id": row["id"], "cohort": "Quebec", "centre": row["id"].split("-")[1], "age": row["age"],
            "sex": row["sex"], "site": row["site"], "t": row["tstage"], "n": row["nstage"], "m": row["mstage"],
            "hpv": row["overall_hpv_status"], "chemo": row["therapy"], "gtvp_mm3": row["vol"],
            "pfs_days": str(max(days, 1)), "pfs_event": str(bool(ends)),
        }  # fmt: skip


def _md_anderson(path: Path) -> Iterator[Texts]:
    for row in _records(path, "TCIA code", "Diag", "Date Start RT"):
        recurred = row["Site of recurrence (Distal/Local/ Locoregional)"] != "Complete response"
        died = row["Alive or Dead"] == "Dead"
        end = row["Date of recurrence"] * recurred or row["Date of Death"] * died or row["Last Contact Date"]
        days = (datetime.strptime(end, "%d/%m/%y") - datetime.strptime(row["Date Start RT"], "%d/%m/%y")).days
        subsite = re.sub(r"^CA ", "", row["Diag"]).replace("glossopharyngeal sulcus", "tonsil")
        yield {
            "patient_id": row["TCIA code"], "cohort": "MDA", "centre": "Houston", "age": row["Age"], "sex": row["Sex"],
            "site": row["Site"], "subsite": subsite * (row["Site"] == "Oropharynx"),
            "t": row["T"].replace("In situ", "0")[:1], "n": row["N"], "m": row["M"], "hpv": row["HPV status"],
            "ever_smoker": str(row["Smoking History"] != "0"), "current_smoker": row["Current Smoker"],
            "chemo": row["Received Concurrent Chemoradiotherapy?"], "pfs_days": str(max(days, 1)),
            "pfs_event": str(recurred or died),
        }  # fmt: skip


def _lydata(path: Path) -> Iterator[Texts]:
    centre = "Zurich" if "usz" in path.name else "Barcelona"
    for row in _records(path, "id", "nicotine_abuse", "hpv_status"):
        yield {
            "patient_id": f"{centre}-{row['id']}", "cohort": "lyDATA", "centre": centre, "age": row["age"],
            "sex": row["sex"], "site": "oropharynx", "subsite": row["subsite"], "tnm_edition": row["tnm_edition"],
            "t": row["t_stage"], "n": row["n_stage"], "m1": str(row["m_stage"] == "1"),
            "ever_smoker": row["nicotine_abuse"], "hpv": row["hpv_status"],
        }  # fmt: skip


_READERS: dict[str, Callable[[Path], Iterator[Texts]]] = {
    "RADCURE_clinical*.xlsx": _radcure,
    "quebec/clinical_volume.csv": _quebec,
    "mda/clinical.csv": _md_anderson,
    "20*-oropharynx.csv": _lydata,
}
