"""Whole jobs on large graphs: ``python -m benchmarks.scale [job | dblp | ranks]``."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from torch_geometric.nn import LabelPropagation
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks import graphs, results, synthetic, tasks
from benchmarks.measure import in_fresh_process, peak_memory, reset_peak_memory
from pyg_dualgcn import (
    PPMITransform,
    Recipe,
    fit,
    open_graph,
    ppmi_embedding,
    store_graph,
)

BATCH_SIZE = 1024


def graph(nodes: int):
    return synthetic.power_law(nodes, 10 * nodes, features=64)


def whole_job(nodes: int) -> dict:
    data = graph(nodes)
    reset_peak_memory()
    start = time.perf_counter()
    data = PPMITransform()(data)
    middle = time.perf_counter()
    result = fit(data, batch_size=BATCH_SIZE)
    end, peak = time.perf_counter(), peak_memory()
    mlp = fit(data, Recipe(hops=(0, 0), second_graph=None, node_dropout=0.0), batch_size=BATCH_SIZE)
    return {
        "Nodes": f"{nodes:,}",
        "PPMI, s": round(middle - start),
        "Training and prediction, s": round(end - middle),
        "Peak memory, GB": round(peak / 1e9, 1),
        "Accuracy": f"{result.test_accuracy:.1%}",
        "MLP": f"{mlp.test_accuracy:.1%}",
    }


def job() -> None:
    results.write(
        "scale-job", [in_fresh_process(whole_job, nodes) for nodes in (200_000, 2_000_000)]
    )


def dblp_method(name: str) -> dict:
    """8% of the nodes train and 2% validate. Label propagation chooses its steps on validation."""
    data = graphs.random_split(graphs.load("DBLP"), 0.08, 0.02, 0.9, 0)

    def score(estimates: torch.Tensor, mask: torch.Tensor) -> float:
        return tasks.macro_average_precision(data.y[mask].numpy(), estimates[mask].numpy())

    def propagated() -> torch.Tensor:
        adjacency = to_torch_csr_tensor(data.edge_index, size=data.num_nodes)
        found = (
            LabelPropagation(steps, alpha)(data.y.float(), adjacency, data.train_mask)
            for steps, alpha in ((3, 0.9), (10, 0.9), (30, 0.9), (30, 0.99))
        )
        return max(found, key=lambda estimates: score(estimates, data.val_mask))

    method = {
        "`ppmi_embedding`": lambda: ppmi_embedding(data.edge_index, num_nodes=data.num_nodes),
        "`fit`": lambda: fit(data).probabilities,
        "Label propagation": propagated,
    }[name]
    start = time.perf_counter()
    found = method()
    row = {"Method": name, "Seconds": round(time.perf_counter() - start)}
    row["Peak memory, GB"] = round(peak_memory() / 1e9, 1)
    is_scored = name != "`ppmi_embedding`"
    return row | {"Macro AP": f"{100 * score(found, data.test_mask):.1f}" if is_scored else ""}


def dblp() -> None:
    methods = ("`ppmi_embedding`", "`fit`", "Label propagation")
    results.write("scale-dblp", [in_fresh_process(dblp_method, name) for name in methods])


def one_rank(folder: Path) -> None:
    data = open_graph(folder)
    with warnings.catch_warnings(action="ignore"):  # This joins the ranks, and loads the kernels.
        fit(data, Recipe(hops=None, epochs=1), batch_size=BATCH_SIZE)
    start = time.perf_counter()
    result = fit(data, Recipe(hops=None, epochs=50), batch_size=BATCH_SIZE)
    if os.environ["RANK"] == "0":
        print(time.perf_counter() - start, f"{result.test_accuracy:.1%}")


def launched(folder: Path, count: int, threads: int) -> tuple[float, str]:
    launch = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launch += [f"--nproc-per-node={count}", "-m", "benchmarks.scale", "--rank", folder]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    output = subprocess.check_output([sys.executable, "-m", *launch], env=environment, text=True)
    seconds, accuracy = output.split()[-2:]
    return float(seconds), accuracy


def ranks() -> None:
    rows, layouts = [], ((1, 1), (1, 2), (2, 1))
    for nodes, turns in ((200_000, 3), (2_000_000, 1)):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "graph")
            store_graph(PPMITransform()(graph(nodes)), folder)
            runs = [[launched(folder, *layout) for layout in layouts] for _ in range(turns)]
        medians = [sorted(each)[turns // 2] for each in zip(*runs, strict=True)]
        for (count, threads), (seconds, accuracy) in zip(layouts, medians, strict=True):
            row = {"Nodes": f"{nodes:,}", "Ranks": count, "Threads each": threads}
            row |= {"Seconds": f"{seconds:.1f}", "Speed-up": f"{medians[0][0] / seconds:.2f}×"}
            rows.append(row | {"Accuracy": accuracy})
    results.write("scale-ranks", rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        one_rank(Path(sys.argv[2]))
    else:
        for name in sys.argv[1:] or ["job", "dblp", "ranks"]:
            {"job": job, "dblp": dblp, "ranks": ranks}[name]()
