"""The wait for a good model: ``python -m benchmarks.whole [SUITE ...]``.

The suites are ``tuned_gcn``, ``recipes`` and ``node2vec``. The last needs pyg-lib, and does not run
by default.
"""

import functools
import statistics
import sys
import time
import warnings

import torch
from torch_geometric.nn import Node2Vec

from benchmarks import embedding, graphs, results
from benchmarks.measure import interleaved, timed
from benchmarks.peers import TunedGCN, deep_forms
from pyg_dualgcn import Recipe, fit, ppmi_embedding

PEER_EPOCHS, SPLITS = 2000, 3
NODE2VEC_EPOCHS = 4


def load_kernels() -> None:
    data = graphs.standard_split("Minesweeper", 0)
    fit(data, Recipe(epochs=1), progress=False)
    fit(graphs.load("Cora"), Recipe(epochs=1), progress=False)


def tuned_gcn() -> list[dict]:
    """The peer's steps are timed before and after each fit."""
    load_kernels()
    rows = []
    for split in range(SPLITS):
        data = graphs.standard_split("Minesweeper", split)
        forms = deep_forms(functools.partial(TunedGCN, data.num_features), data)
        before, start = interleaved(forms, rounds=3), time.perf_counter()
        result = fit(data, seed=split, progress=False)
        seconds, after = time.perf_counter() - start, interleaved(forms, rounds=3)
        peer = {form: PEER_EPOCHS * (before[form] + after[form]) / 2 for form in forms}
        form = min(peer, key=peer.get)
        rows.append(
            {
                "Split": split,
                "`fit`, s": f"{seconds:.1f}",
                "Its AUC": f"{100 * result.test_scores['roc_auc']:.1f}",
                "Tuned GCN, s": f"{peer[form]:.0f} ({form.removeprefix('PyG, ')})",
                "Ratio": f"{peer[form] / seconds:.0f}×",
            }
        )
    return rows


def recipes() -> list[dict]:
    load_kernels()
    rows = []
    for name in (*graphs.PLANETOID, "Minesweeper", "Tolokers", "Actor"):
        data = graphs.standard_split(name, 0)
        tuned, best = (
            timed(functools.partial(fit, data, recipe, progress=False))
            for recipe in ("tuned", "best")
        )
        times = {'`"tuned"`, s': f"{tuned:.1f}", '`"best"`, s': f"{best:.1f}"}
        rows.append({"Graph": name, **times, "Ratio": f"{best / tuned:.1f}×"})
    return rows


def node2vec() -> list[dict]:
    """PyG's example settings, but for a small start, and a dense optimiser for so few nodes."""
    data = graphs.load("BlogCatalog groups")
    splits = [graphs.random_split(data, 0.1, 0, 0.5, seed) for seed in range(3)]

    def row(name: str, seconds: float, vectors: torch.Tensor) -> dict:
        score = statistics.mean(embedding.score(vectors.detach(), split) for split in splits)
        return {"Embedding": name, "Seconds": f"{seconds:.1f}", "Micro-F1": f"{score:.1f}"}

    embed = functools.partial(ppmi_embedding, data.edge_index)
    rows = [row("`ppmi_embedding`", interleaved({"": embed}, rounds=3)[""], embed())]
    torch.manual_seed(0)
    model = Node2Vec(data.edge_index, 128, walk_length=20, context_size=10, walks_per_node=10)
    # From PyG's unit variance, it is still near chance after six epochs.
    torch.nn.init.normal_(model.embedding.weight, std=0.01)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)

    def one_epoch() -> None:
        for walks in model.loader(batch_size=128, shuffle=True):
            optimizer.zero_grad()
            model.loss(*walks).backward()
            optimizer.step()

    seconds = 0.0
    for epoch in range(1, NODE2VEC_EPOCHS + 1):
        seconds += timed(one_epoch)
        rows.append(row(f"`Node2Vec`, epoch {epoch}", seconds, model()))
        print(rows[0], rows[-1], flush=True)
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    suites = {suite.__name__: suite for suite in (tuned_gcn, recipes, node2vec)}
    for name in sys.argv[1:] or ["tuned_gcn", "recipes"]:
        results.write(f"whole-{name}", suites[name]())
