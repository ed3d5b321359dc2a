"""A step and a fit beside an earlier release's: ``python -m benchmarks.release [REVISION]``.

Each version has a process of its own, so that neither warms the other's allocator or caches.
"""

import io
import itertools
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks import graphs, results

TURNS = {"step": 30, "fit": 3}
# Reads a job and a graph's name, and answers with the median time of the calls in one short turn.
WORKER = """
import functools, statistics, sys
from benchmarks import graphs, measure, peers, step
from pyg_dualgcn import fit

jobs = {}
for name, data in step.planetoid_graphs():
    jobs[f"step {name}"] = peers.ours(data)
    jobs[f"fit {name}"] = functools.partial(fit, graphs.load(name), progress=False)
for line in sys.stdin:
    times = []
    while sum(times) < 0.25:
        times.append(measure.timed(jobs[line.strip()]))
    print(statistics.median(times), flush=True)
"""


def turn(worker: subprocess.Popen, job: str) -> float:
    time.sleep(0.05)  # The other process's threads stop spinning.
    print(job, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(folders: list[Path]) -> list[dict]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], cwd=f, **pipes) for f in folders]
    rows = []
    for (job, turns), graph in itertools.product(TURNS.items(), graphs.PLANETOID):
        times = [[turn(each, f"{job} {graph}") for each in workers] for _ in range(1 + turns)][1:]
        then, now = (statistics.median(column) for column in zip(*times, strict=True))
        ratio = statistics.median(new / old for old, new in times)
        factor, unit = (1e3, "ms") if job == "step" else (1, "s")
        cells = {"Release": f"{factor * then:.2f} {unit}", "Now": f"{factor * now:.2f} {unit}"}
        rows.append({"Work": f"A {job} on {graph}", **cells, "Ratio": f"{ratio:.2f}"})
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
