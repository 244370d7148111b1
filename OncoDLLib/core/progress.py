"""How long jobs report what they are doing."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the fraction done and the name of the step that starts."""


def no_progress(fraction: float, step: str) -> None:
    """For callers that show no progress."""
