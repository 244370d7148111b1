"""How long training goes on, and at what rate."""

import math
from dataclasses import dataclass

_WARM_UP_STEPS = 60


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Only a number of steps is reproducible."""

    steps: float = math.inf
    seconds: float = math.inf

    def cosine_share(self, step: int, fraction: float) -> float:
        """Of the peak rate."""
        return min((step + 1) / min(_WARM_UP_STEPS, self.steps / 10), 1) * (1 + math.cos(math.pi * fraction)) / 2


@dataclass(frozen=True)
class Epochs:
    """The papers' schedule, which follows the validation losses so far. A count of 0 turns its rule off."""

    steps: int  # in each
    plateau: int = 0
    plateau_factor: float = 0.5
    halve_at: tuple[int, ...] = ()
    patience: int = 0

    def share(self, losses: list[float]) -> float:
        """Of the first rate."""
        share, best, waited = 0.5 ** sum(len(losses) >= epoch for epoch in self.halve_at), math.inf, 0
        for loss in losses:
            best, waited = (loss, 0) if loss < best else (best, waited + 1)
            if self.plateau and waited == self.plateau:
                share, waited = share * self.plateau_factor, 0
        return share

    def should_stop(self, losses: list[float]) -> bool:
        return bool(self.patience and losses) and len(losses) - 1 - losses.index(min(losses)) >= self.patience
