"""A step beside an earlier release's: ``python -m benchmarks.release [REVISION]``.

Each version has a process of its own, so that neither warms the other's allocator or caches.
"""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks import graphs, results

TURNS = 30
# Reads a graph's name, and answers with the median time of the steps in one short turn.
WORKER = """
import functools, statistics, sys
from benchmarks import measure, peers, step

steps = {name: peers.ours(data) for name, data in step.planetoid_graphs()}
for line in sys.stdin:
    times = []
    while sum(times) < 0.25 or len(times) < 5:
        times.append(measure.timed(steps[line.strip()]))
    print(statistics.median(times), flush=True)
"""


def turn(worker: subprocess.Popen, graph: str) -> float:
    time.sleep(0.05)  # The other process's threads stop spinning.
    print(graph, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(folders: list[Path]) -> list[dict]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], cwd=f, **pipes) for f in folders]
    rows = []
    for graph in graphs.PLANETOID:
        times = [[turn(worker, graph) for worker in workers] for _ in range(1 + TURNS)][1:]
        then, now = (statistics.median(column) for column in zip(*times, strict=True))
        ratio = statistics.median(new / old for old, new in times)
        cells = {"Release, ms": 1e3 * then, "Now, ms": 1e3 * now, "Ratio": ratio}
        rows.append({"Graph": graph} | {name: f"{value:.2f}" for name, value in cells.items()})
        print(rows[-1], flush=True)
    for worker in workers:
        worker.communicate()
    return rows


def main(revision: str = "fbaeff8") -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        results.write("release", compare([Path(folder), Path(__file__).parents[1]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
