"""Agreement between masks."""

from OncoDLLib.core.mask import Mask


def dice(first: Mask, second: Mask) -> float:
    """Twice the shared volume over the sum of the volumes; 1 if both are empty."""
    total_ml = first.volume_ml + second.volume_ml
    return 2 * (first & second).volume_ml / total_ml if total_ml else 1.0
