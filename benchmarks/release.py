"""The default fit and a step, beside the last release's: ``python -m benchmarks.release``.

Each version has a process of its own, so that neither warms the other's allocator or caches. They
take turns.
"""

import io
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks import graphs, results, tasks

# Reads a job's name, and answers with the median time of the calls in one short turn.
WORKER = """
import functools, statistics, sys, torch, warnings
from benchmarks import graphs, measure, peers, step, tasks
from pyg_dualgcn import Recipe, fit
from tests.graphs import planted

warnings.simplefilter("ignore")
fit = functools.partial(fit, progress=False)

@functools.cache
def job(name):
    if name in tasks.CASES:
        case = tasks.CASES[name]
        return functools.partial(fit, case.data(0), metric=case.score.metric)
    if name.startswith("A step"):
        return peers.ours(dict(step.planetoid_graphs())[name.split()[-1]])
    data = planted(800)  # Features that say little, so that a deep model has much to learn.
    data.x, masks = data.x[:, :3], ("train_mask", "val_mask", "test_mask")
    data = data.update(dict.fromkeys(masks))
    return functools.partial(fit, data, Recipe(residual=True, num_layers=12))

for name in ("Minesweeper", "Squirrel", "Wikipedia, 10%"):  # These load the kernels.
    job(name)(Recipe(epochs=1))
for line in sys.stdin:
    work, times = job(line.strip()), []
    while sum(times) < 0.25:
        times.append(measure.timed(work))
    print(statistics.median(times), flush=True)
"""


def turn(worker: subprocess.Popen, job: str) -> float:
    time.sleep(0.05)  # The other process's threads stop spinning.
    print(job, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(folders: list[Path]) -> list[dict]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], cwd=f, **pipes) for f in folders]
    for worker in workers:  # Both are idle from here on, except in their turns.
        turn(worker, "A step on Cora")

    def row(job: str, turns: int) -> dict:
        times = [[turn(each, job) for each in workers] for _ in range(turns)]
        then, now = (statistics.median(column) for column in zip(*times, strict=True))
        ratio = statistics.median(old / new for old, new in times)
        found = {"Work": job, "Release, s": f"{then:.3g}", "Now, s": f"{now:.3g}", "Ratio": ratio}
        print(found, flush=True)
        return found

    rows = [row(name, 1) for name in tasks.CASES]
    mean = statistics.geometric_mean(each["Ratio"] for each in rows)
    rows.append({"Work": "**Geometric mean**", "Release, s": "", "Now, s": "", "Ratio": mean})
    rows.append(row("12 residual blocks on 800 nodes", 3))
    rows += [row(f"A step on {name}", 21) for name in graphs.PLANETOID]
    for worker in workers:
        worker.communicate()
    return [each | {"Ratio": f"{each['Ratio']:.2f}×"} for each in rows]


def main(revision: str = "c434e83") -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", revision])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        results.write("release", compare([Path(folder), Path(__file__).parents[1]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
