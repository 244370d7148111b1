"""Tables of patients, as lists of rows."""

import csv
import tempfile
from pathlib import Path

from OncoDLLib.workflow.outcomes.scoring import predict_table


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def predicted(task, rows, scratch, **options):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    predict_table(task, write_rows(folder / "in.csv", rows), folder / "out.csv", **options)
    return read_rows(folder / "out.csv")
