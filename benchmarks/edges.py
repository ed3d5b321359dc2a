"""A step's time and memory against the number of edges: ``python -m benchmarks.edges``."""

import statistics
import tempfile

import torch
from torch_geometric.data import Data

from benchmarks import results, synthetic
from benchmarks.measure import in_fresh_process, peak_memory, reset_peak_memory, timed
from benchmarks.peers import ours, peer
from pyg_dualgcn import PPMITransform

STEPS = {"ours": ours, "PyG, CSR": lambda data: peer(data, "csr"), "PyG, edge_index": peer}


def graph(edges: int):
    """``edges`` counts both directions. A small ``top_k`` keeps the second graph of like size."""
    data = synthetic.power_law(edges // 10, edges // 2, features=32)
    data.train_mask[0] = True
    return PPMITransform(top_k=5)(data)


def measure(name: str, edges: int, file: str) -> dict:
    STEPS[name](graph(200))()  # Loads the libraries.
    data = Data(**torch.load(file))
    before = reset_peak_memory()
    step = STEPS[name](data)
    step()
    seconds = statistics.median(timed(step) for _ in range(min(max(10**6 // edges, 1), 30)))
    return {
        "edges": edges,
        "model": name,
        "ms": round(1e3 * seconds, 2),
        "mb": round((peak_memory() - before) / 1e6, 1),
    }


def main() -> None:
    rows = []
    for edges in (10**power for power in range(3, 8)):
        with tempfile.NamedTemporaryFile() as file:
            torch.save(graph(edges).to_dict(), file.name)
            rows += [in_fresh_process(measure, name, edges, file.name) for name in STEPS]
        results.write("edges", rows)


if __name__ == "__main__":
    main()
