"""The cost of PPMI, and what the row budget costs in accuracy: ``python -m benchmarks.ppmi``."""

import functools

import numpy as np
import scipy.sparse as sparse
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import erdos_renyi_graph, to_scipy_sparse_matrix

from benchmarks import graphs, results, synthetic
from benchmarks.measure import in_fresh_process, interleaved, peak_memory, reset_peak_memory, timed
from pyg_dualgcn import PPMITransform, compute_ppmi
from pyg_dualgcn.io.datasets import data_folder


def web_crawl() -> Data:
    arrays = np.load(data_folder() / "large" / "cnr_2000.npz")
    return Data(
        edge_index=torch.from_numpy(arrays["edge_index"]).long(), num_nodes=int(arrays["num_nodes"])
    )


def build(data: Data, **options):
    return compute_ppmi(data.edge_index, None, data.num_nodes, progress=False, **options)


def cost(make) -> tuple[float, int, int]:
    """The seconds, added memory and peak memory of one build."""
    data = make()
    build(synthetic.star(100))  # Loads the kernels.
    before = reset_peak_memory()
    return timed(lambda: build(data)), peak_memory() - before, peak_memory()


def costs(cases: dict, rounds: int = 5) -> list[dict]:
    """Medians. The graphs take turns, so that a busy spell slows them all."""
    runs = [[in_fresh_process(cost, make) for make in cases.values()] for _ in range(rounds)]
    return [
        {
            "Graph": name,
            "Seconds": f"{seconds:.3g}",
            "Added memory, MB": round(added / 1e6),
            "Process, MB": round(peak / 1e6),
        }
        for name, (seconds, added, peak) in zip(cases, np.median(runs, 0), strict=True)
    ]


def budget_error(data: Data, walk_length: int) -> dict:
    ours, exact = (
        sparse.csr_array(
            to_scipy_sparse_matrix(
                *build(data, walk_length=walk_length, row_budget=budget), data.num_nodes
            )
        )
        for budget in (2048, None)
    )
    # Tied entries are interchangeable, so rows are also compared by the weight that they keep.
    size = min(data.num_nodes, 20_000)
    rows = np.random.default_rng(0).choice(data.num_nodes, size, replace=False)
    kept = [
        sum(np.sort(m.data[m.indptr[row] : m.indptr[row + 1]])[-32:].sum() for row in rows)
        for m in (ours, exact)
    ]
    shared = (ours > 0).multiply(exact > 0)
    error = abs(ours - exact).multiply(shared).sum() / exact.multiply(shared).sum()
    return {
        "Entries shared": f"{shared.sum() / exact.nnz:.1%}",
        "Error on those": f"{error:.2%}",
        "Top-32 weight kept": f"{kept[0] / kept[1]:.1%}",
    }


def batches(count: int = 64) -> None:
    """Graphs of a molecule's size, each with its own PPMI, beside their union as one graph."""
    torch.manual_seed(0)
    sizes = torch.randint(10, 40, (count,)).tolist()
    parts = [Data(edge_index=erdos_renyi_graph(size, 2.5 / size), num_nodes=size) for size in sizes]
    batch = Batch.from_data_list(parts)
    forms = {"Batch": batch, "Union": Data(edge_index=batch.edge_index, num_nodes=batch.num_nodes)}
    times = interleaved({name: functools.partial(PPMITransform(), d) for name, d in forms.items()})
    row = {f"{name}, ms": f"{1e3 * time:.2f}" for name, time in times.items()}
    results.write("ppmi-batches", [row | {"Ratio": f"{times['Batch'] / times['Union']:.1f}×"}])


def main() -> None:
    batches()
    pubmed = graphs.load("PubMed")
    cases = {"cnr-2000": web_crawl}
    for edges in (200_000, 2_000_000):
        cases[f"power law, {edges:,} edges"] = functools.partial(
            synthetic.power_law, edges // 10, edges
        )
    for edges in (100_000, 1_000_000):
        cases[f"star, {edges:,} edges"] = functools.partial(synthetic.star, edges)
    results.write("ppmi-cost", costs(cases))

    cases = [
        ("PubMed", pubmed, 2),
        ("PubMed", pubmed, 4),
        ("Photo", graphs.load("Photo"), 2),
        ("cnr-2000", web_crawl(), 2),
    ]
    results.write(
        "ppmi-budget",
        [
            {"Graph": name, "Steps": length, **budget_error(data, length)}
            for name, data, length in cases
        ],
    )


if __name__ == "__main__":
    main()
