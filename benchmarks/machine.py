"""Start-up, and the cost of reading: ``python -m benchmarks.machine``."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks import graphs, results, synthetic
from benchmarks.measure import in_fresh_process, peak_memory, reset_peak_memory, timed
from pyg_dualgcn import PPMITransform, read_graph

# Both scripts train DualGCN on Cora for 300 steps. PyG's is given its PPMI graph ready-made.
SCRIPT = """
import sys, time, torch
from numba.core.dispatcher import Dispatcher
from benchmarks import graphs, peers
from pyg_dualgcn import PPMITransform

spent, compile_for = [], Dispatcher._compile_for_args
def timed(*arguments):
    start = time.perf_counter()
    result = compile_for(*arguments)
    spent.append(time.perf_counter() - start)
    return result
Dispatcher._compile_for_args = timed

data = graphs.load("Cora")
if sys.argv[1:]:
    step = peers.peer(data.update(torch.load(sys.argv[1])))
else:
    step = peers.ours(PPMITransform()(data))
for _ in range(300):
    step()
print(sum(spent))
"""


def startup() -> list[dict]:
    with tempfile.TemporaryDirectory() as cache:

        def run(name: str, repeats: int, *arguments: str) -> dict:
            command, printed = [sys.executable, *arguments], []
            call = functools.partial(
                subprocess.check_output, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            seconds = statistics.median(
                timed(lambda: printed.append(call())) for _ in range(repeats)
            )
            kernels = f"{statistics.median(map(float, printed)):.2f}" if "Ours" in name else ""
            return {
                "Process": name,
                "Seconds": f"{seconds:.1f}",
                "Of which compiling or loading kernels": kernels,
            }

        data, file = PPMITransform()(graphs.load("Cora")), f"{cache}/ppmi.pt"
        torch.save({key: data[key] for key in ("ppmi_edge_index", "ppmi_edge_weight")}, file)
        return [
            run("Ours, first run", 1, "-c", SCRIPT),
            run("Ours, later runs", 5, "-c", SCRIPT),
            run("Stock PyG", 1, "-c", SCRIPT, file),
            run("Importing PyG alone", 3, "-c", "import torch_geometric"),
            run("`pyg-dualgcn --help`", 3, "-m", "pyg_dualgcn", "--help"),
        ]


def read_tables(edges: int) -> dict:
    data = synthetic.power_law(edges // 10, edges, features=4)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "edges.csv"), Path(folder, "nodes.csv")
        np.savetxt(files[0], data.edge_index[:, :edges].t().numpy(), "%d", ",")
        np.savetxt(
            files[1],
            np.column_stack([range(data.num_nodes), data.x.numpy(), data.y.numpy()]),
            "%.7g",
            ",",
        )
        before = reset_peak_memory()
        seconds = timed(lambda: read_graph(*files))
    return {
        "Edge rows": f"{edges:,}",
        "Seconds": f"{seconds:.1f}",
        "Added memory, MB": round((peak_memory() - before) / 1e6),
    }


def reading() -> list[dict]:
    return [in_fresh_process(read_tables, edges) for edges in (200_000, 2_000_000)]


if __name__ == "__main__":
    for measure in (startup, reading):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            results.write(measure.__name__, measure())
