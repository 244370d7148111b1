"""Timing contenders in turn, so that a busy moment slows them alike."""

import statistics
import time


def compare(title, contenders, rounds=7):
    """Print each one's median seconds after a warm-up. The first is ours; the rest get their ratio to it."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, job in contenders.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    print(f"  {title}")
    ours = None
    for name, (_, *times) in seconds.items():
        median = statistics.median(times)
        ratio = f"  {median / ours:.1f} x as long" if ours else ""
        print(f"    {name:44} {median:7.3f} s  ({min(times):.3f} to {max(times):.3f}){ratio}", flush=True)
        ours = ours or median
