"""A ``Scorer`` against a full pass: ``python -m benchmarks.serving [times] [accuracy]``."""

import sys
import warnings

import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import graphs, results, synthetic
from benchmarks.measure import interleaved
from pyg_dualgcn import Recipe, Scorer, fit, predict, read_graph, read_tables
from pyg_dualgcn.io.datasets import data_folder

FILES = data_folder() / "files"
SEEDS, NEW_SHARE = 3, 0.1
# A few epochs give a model that is as slow to run as a finished one.
BRIEF = {"epochs": 2, "second_graph": None}


def held_out(data: Data, is_new: torch.Tensor) -> tuple[Data, Data, tuple]:
    """The stored graph, the whole one with the new nodes last, and the arguments of ``score``."""
    order, size = is_new.long().argsort(stable=True), int((~is_new).sum())
    whole = Data(edge_index=order.argsort()[data.edge_index], num_nodes=data.num_nodes)
    names = [name for name in ("x", "y", "train_mask", "val_mask") if name in data]
    whole.update({name: data[name][order] for name in names})
    is_stored = (whole.edge_index < size).all(0)
    stored = Data(edge_index=whole.edge_index[:, is_stored], num_nodes=size)
    stored.update({name: whole[name][:size] for name in names})
    x = None if data.x is None else whole.x[size:]
    return stored, whole, (x, whole.edge_index[:, ~is_stored])


def accuracy(name: str, seed: int) -> list[float]:
    """A tenth of the nodes, all of them test nodes, arrive together after training."""
    data = graphs.standard_split(name, seed)
    test = data.test_mask.nonzero()[:, 0]
    chosen = test[torch.randperm(len(test), generator=torch.Generator().manual_seed(seed))]
    is_new = torch.zeros_like(data.test_mask)
    is_new[chosen[: int(NEW_SHARE * data.num_nodes)]] = True
    stored, whole, new = held_out(data, is_new)
    model, size = fit(stored, seed=seed).model, stored.num_nodes
    ours = Scorer(model, stored).score(*new, num_new=int(is_new.sum()), output="predictions")
    if data.x is None:  # Such a model has no full pass, so it is trained again on the whole graph.
        model = fit(whole, seed=seed).model
    full, y = predict(model, whole, output="predictions")[size:], whole.y[size:]
    return [100 * float(each.float().mean()) for each in (ours == y, full == y, ours == full)]


def accuracies() -> None:
    rows = []
    for name in ("Cora", "CiteSeer", "Photo", "LastFM"):
        scores = torch.tensor([accuracy(name, seed) for seed in range(SEEDS)])
        cells = [f"{column.mean():.1f} ± {column.std():.1f}" for column in scores.t()]
        rows.append(
            dict(zip(("Graph", "Scorer", "Full pass", "Agree"), [name, *cells], strict=True))
        )
        results.write("serving-accuracy", rows)


def row(case: str, ours, full) -> dict:
    times = interleaved({"ours": ours, "full": full}, rounds=3, seconds=0.2)
    return {
        "Case": case,
        "Scorer, ms": f"{1e3 * times['ours']:.2f}",
        "Full pass, ms": f"{1e3 * times['full']:.0f}",
        "Ratio": f"{times['full'] / times['ours']:.0f}",
    }


def one_node(case: str, data: Data, model=None) -> dict:
    """A node of median degree. The full pass gets new tensors, as a graph that has grown has."""
    degree = data.edge_index[0].bincount(minlength=data.num_nodes)
    is_new = torch.arange(data.num_nodes) == (degree == degree.median()).long().argmax()
    stored, whole, new = held_out(data, is_new)
    model = model or fit(stored, Recipe(**BRIEF))
    scorer = Scorer(model, stored)

    def full():
        return predict(model, Data(x=whole.x, edge_index=whole.edge_index.clone()))

    return row(case, lambda: scorer.score(*new), full)


def counties() -> dict:
    nodes, edges = (
        pd.read_csv(FILES / "us_county" / f"{name}.csv", dtype=str) for name in ("nodes", "edges")
    )
    is_new = (edges == nodes.iloc[0, 0]).any(axis=1)
    data = read_graph(edges[~is_new], nodes[1:], label_column="margin")
    model = fit(data, Recipe(**BRIEF))
    scorer, new = Scorer(model, data), (nodes[:1], edges[is_new])
    return row(
        "`score_rows`, US counties",
        lambda: scorer.score_rows(*new),
        lambda: predict(model, read_graph(edges, nodes, like=model)),
    )


def formula1() -> dict:
    task = FILES / "formula1_tasks" / "did_not_finish.csv.gz"
    source, times = [FILES / "formula1", task], {"races": "date", "did_not_finish": "date"}
    data = read_tables(source, label_column="did_not_finish.did_not_finish", time_columns=times)
    model = fit(data, Recipe(**BRIEF))
    scorer, new = Scorer(model, data), {"did_not_finish": pd.read_csv(task)[-1:]}
    return row(
        "`score_rows`, Formula 1",
        lambda: scorer.score_rows(new),
        lambda: predict(model, data),
    )


def times() -> None:
    small, large = (synthetic.power_law(size, 5 * size, features=64) for size in (3000, 300_000))
    rows = []
    for kind, options in {"8 hops": {"hops": (8, 1)}, "residual": {"residual": True}}.items():
        model = fit(small, Recipe(**BRIEF, **options))
        for data in (small, large):
            rows.append(one_node(f"{data.num_nodes:,} nodes, {kind}", data, model))
    rows += [one_node("Photo", graphs.standard_split("Photo", 0)), counties(), formula1()]
    results.write("serving-times", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("times", "accuracy"):
        {"times": times, "accuracy": accuracies}[part]()
