"""Long work's progress: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from OncoDLLib.core.progress import Progress

_BETWEEN_LINES_S = 20


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console, last = Console(), time.monotonic()

    def line(fraction: float, step: str) -> None:
        nonlocal last
        if time.monotonic() - last > _BETWEEN_LINES_S:
            last = time.monotonic()
            print(f"{step} ({fraction:.0%})", flush=True)

    if not console.is_terminal:
        yield line
        return
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}", markup=False)
    with bars.Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("Starting", total=1)
        yield lambda fraction, step: display.update(task, completed=fraction, description=step)
