"""Clocks and memory gauges. Memory is read from Linux's /proc."""

import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def interleaved(
    steps: dict[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.3
) -> dict[str, float]:
    """Each step's median time. The steps take turns, so that a busy spell slows them all."""
    for step in steps.values():
        step()
        step()
    medians = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            times = []
            while sum(times) < seconds:
                times.append(timed(step))
            medians[name].append(statistics.median(times))
    return {name: statistics.median(values) for name, values in medians.items()}


def timed(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peak_memory() -> int:
    return _status("VmHWM")


def reset_peak_memory() -> int:
    """Returns the memory in use, which is the new peak."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def _status(key: str) -> int:
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def in_fresh_process(function: Callable, *arguments):
    """So that no earlier measurement's memory counts."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
