"""Keeping what was computed from an object that never changes."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Owner = TypeVar("Owner")
Value = TypeVar("Value")


def while_it_lives(compute: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
    """Unlike lru_cache, this keeps no closed patient in memory. A job's thread can so do the window's work ahead."""
    kept: WeakKeyDictionary[Owner, Value] = WeakKeyDictionary()

    @wraps(compute)
    def cached(owner: Owner) -> Value:
        if owner not in kept:
            kept[owner] = compute(owner)
        return kept[owner]

    return cached
