"""Suggestions, the audit and explanations: ``python -m benchmarks.labelling [SUITE ...]``.

The suites are ``suggest``, ``audit`` and ``explain``. No test node is labelled,
and no label outside the budget validates.
"""

import copy
import sys
import time
import warnings

import torch
from torch_geometric.data import Data

from benchmarks import graphs, results
from pyg_dualgcn import Recipe, audit_labels, explain, fit, predict, suggest_labels

DRAWS = 10
COUNTS = (3, 5, 10, 20)  # The budget, in labels a class. No method knows the classes.
# What "tuned" picks first, so that all methods train the same model.
HOPS = {"Cora": 7, "CiteSeer": 8, "PubMed": 6, "Photo": 2}
AUDITED = ("Cora", "CiteSeer", "Photo")
EXPLAINED, NODES, REMOVED = (
    ("Cora abstracts", "Tolokers"),
    20,
    {"Cora abstracts": 10, "Tolokers": 2},
)


def trained(graph: str, data: Data, nodes: torch.Tensor, seed: int):
    train = torch.zeros(data.num_nodes, dtype=torch.bool).index_fill(0, nodes, True)
    masked = graphs.with_masks(data, train, None, graphs.reserved_nodes(data))
    return fit(masked, Recipe(hops=(HOPS[graph], 2)), seed=seed, progress=False)


def suggested(data: Data, chosen: torch.Tensor, budget: int, seed: int) -> torch.Tensor:
    train = torch.zeros(data.num_nodes, dtype=torch.bool).index_fill(0, chosen, True)
    masked = graphs.with_masks(data, train, None, graphs.reserved_nodes(data))
    return torch.cat([chosen, suggest_labels(masked, budget - len(chosen), seed=seed)])


def suggest(graph: str, seed: int) -> list[dict]:
    data = graphs.load(graph)
    pool, classes = (~graphs.reserved_nodes(data)).nonzero()[:, 0], int(data.y.max()) + 1
    pool = pool[torch.randperm(len(pool), generator=torch.Generator().manual_seed(seed))]
    degree = data.edge_index[0].bincount(minlength=data.num_nodes)
    by_degree = pool[degree[pool].argsort(descending=True, stable=True)]
    rows, last, fits = [], {}, {}
    for count in COUNTS:
        budget = count * classes
        chosen = {"random": pool[:budget], "suggested": suggested(data, pool[:0], budget, seed)}
        if count < COUNTS[-1]:
            chosen["highest degree"] = by_degree[:budget]
            # Each round adds to the last. The first of lowest confidence has no model to ask.
            chosen["suggested in rounds"], chosen["lowest confidence"] = (
                chosen["suggested"],
                pool[:budget],
            )
        if count < COUNTS[-1] and last:
            chosen["suggested in rounds"] = suggested(
                data, last["suggested in rounds"], budget, seed
            )
            known = last["lowest confidence"]
            confidence = fits[tuple(known.tolist())].probabilities.amax(1).index_fill(0, known, 2)
            added = pool[confidence[pool].argsort()[: budget - len(known)]]
            chosen["lowest confidence"] = torch.cat([known, added])
        for method, nodes in chosen.items():
            if (key := tuple(nodes.tolist())) not in fits:
                fits[key] = trained(graph, data, nodes, seed)
            row = {"graph": graph, "condition": count, "model": method, "seed": seed}
            rows.append(row | {"test": round(100 * fits[key].test_accuracy, 2)})
        last = chosen
    return rows


def audit(graph: str, seed: int) -> list[dict]:
    """A tenth of 20 labels a class are flipped, and as many of the top of the list corrected."""
    clean = graphs.per_class(graphs.load(graph), 20, 0, seed)
    nodes, classes = clean.train_mask.nonzero()[:, 0], int(clean.y.max()) + 1
    generator, noisy = torch.Generator().manual_seed(seed), copy.copy(clean)
    flipped = nodes[torch.randperm(len(nodes), generator=generator)[: len(nodes) // 10]]
    shifts = torch.randint(1, classes, flipped.shape, generator=generator)
    noisy.y = clean.y.index_copy(0, flipped, (clean.y[flipped] + shifts) % classes)
    top = audit_labels(noisy, seed=seed).nodes[: len(flipped)]
    corrected = copy.copy(noisy)
    corrected.y = noisy.y.index_copy(0, top, clean.y[top])
    scores = {"flipped": torch.isin(top, flipped).float().mean().item()}
    for name, data in {"noisy": noisy, "corrected": corrected}.items():
        scores[name] = trained(graph, data, nodes, seed).test_accuracy
    row = {"graph": graph, "condition": "", "seed": seed}
    return [row | {"model": name, "test": round(100 * score, 2)} for name, score in scores.items()]


def without_columns(data: Data, columns: torch.Tensor) -> Data:
    """A word is deleted, and a measurement set to its median."""
    x = data.x.to_dense()
    data, blank = copy.copy(data), x[:, columns].median(0).values
    data.x = x.index_copy(1, columns, blank.expand(len(x), -1))
    return data


def without_nodes(data: Data, nodes: torch.Tensor) -> Data:
    data = copy.copy(data)
    data.edge_index = data.edge_index[:, ~torch.isin(data.edge_index, nodes).any(0)]
    return data


def explanation(graph: str, residual: bool) -> list[dict]:
    """The fall in the prediction's probability, without the first reasons or random ones."""
    data = graphs.random_split(graphs.load(graph), 0.5, 0.25, 0.25, 0)
    result = fit(data, Recipe(residual=residual, num_layers=3 if residual else 2), progress=False)
    degree = data.edge_index[0].bincount(minlength=data.num_nodes)
    generator = torch.Generator().manual_seed(0)
    nodes = (data.test_mask & (degree >= 4)).nonzero()[:, 0]
    falls, seconds = [], []
    for node in nodes[torch.randperm(len(nodes), generator=generator)[:NODES]].tolist():
        start = time.perf_counter()
        (found,) = explain(result, data, node, top=100)
        seconds.append(time.perf_counter() - start)
        around = data.edge_index[0, data.edge_index[1] == node]
        present = (
            data.x.index_select(0, torch.tensor([node, *around])).to_dense().any(0).nonzero()[:, 0]
        )
        removals = []
        for remove, reasons, pool, count in (
            (without_columns, found.features, present, REMOVED[graph]),
            (without_nodes, found.neighbors, around, 2),
        ):
            first = [
                each.position for each in reasons if each.share > 0 and each.position is not None
            ]
            drawn = pool[torch.randperm(len(pool), generator=generator)[: len(first[:count])]]
            removals += [remove(data, each) for each in (torch.tensor(first[:count]).long(), drawn)]
        label = result.predictions[node]
        after = [predict(result, each, output="calibrated")[node, label] for each in removals]
        falls.append(found.value - torch.stack(after))
    means = [f"{100 * each:.1f}" for each in torch.stack(falls).mean(0)]
    names = ("First features", "Random features", "First nodes", "Random neighbours")
    row = {"Graph": graph, "Model": "residual" if residual else "plain"}
    return [
        row | {"Seconds, at most": f"{max(seconds[1:]):.2f}"} | dict(zip(names, means, strict=True))
    ]


SUITES = {
    "suggest": [(suggest, graph, seed) for graph in HOPS for seed in range(DRAWS)],
    "audit": [(audit, graph, seed) for graph in AUDITED for seed in range(DRAWS)],
    "explain": [
        (explanation, graph, residual) for graph in EXPLAINED for residual in (False, True)
    ],
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or SUITES:
        results.write(name, [row for measure, *case in SUITES[name] for row in measure(*case)])
