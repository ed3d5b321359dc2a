"""The wait for a good model: ``python -m benchmarks.whole [tuned_gcn] [budgets]``."""

import functools
import statistics
import sys
import time
import warnings

import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from benchmarks import graphs, results
from benchmarks.measure import interleaved, timed
from benchmarks.peers import TunedGCN, deep_forms, deep_peer
from benchmarks.results import spread
from pyg_dualgcn import Recipe, clear_cache, fit

PEER_EPOCHS, SEEDS = 2000, 5


def load_kernels() -> None:
    data = graphs.standard_split("Minesweeper", 0)
    fit(data, Recipe(epochs=1), progress=False)
    fit(graphs.load("Cora"), Recipe(epochs=1), progress=False)


def tuned_gcn() -> list[dict]:
    """The peer trains to its end in its fastest form. Its validation passes are not counted. Our
    fits are spread evenly among its epochs, so that a busy spell slows both."""
    load_kernels()
    data, fits = graphs.standard_split("Minesweeper", 0), []

    def fit_once() -> None:
        clear_cache()
        start = time.perf_counter()
        result = fit(data, seed=len(fits), progress=False)
        seconds = time.perf_counter() - start
        fits.append((result.val_scores["roc_auc"], result.test_scores["roc_auc"], seconds))
        print("fit", fits[-1], flush=True)

    speeds = interleaved(deep_forms(functools.partial(TunedGCN, data.num_features), data), rounds=2)
    form = min(speeds, key=speeds.get).removeprefix("PyG, ")
    torch.manual_seed(0)
    model, graph = TunedGCN(data.num_features), gcn_norm(data.edge_index, None, data.num_nodes)
    step, spent, curve = deep_peer(model, data, form, form == "compiled", decay=0), 0.0, []
    step()  # Compiling is not counted either.
    for epoch in range(2, PEER_EPOCHS + 1):
        spent += timed(step)
        if epoch % (PEER_EPOCHS // SEEDS) == PEER_EPOCHS // SEEDS // 2:
            fit_once()
        if epoch % 20 == 0:
            with torch.no_grad():
                risk = model.eval()(data.x, graph).softmax(1)[:, 1]
            model.train()
            masks = data.val_mask, data.test_mask
            curve.append((*(roc_auc_score(data.y[m], risk[m]) for m in masks), spent, epoch))
            print(curve[-1], flush=True)

    own_val, _, own_seconds = map(statistics.mean, zip(*fits, strict=True))

    def row(name: str, runs: list[tuple]) -> dict:
        scores, seconds = [100 * run[1] for run in runs], [run[2] for run in runs]
        ratio = f"{statistics.mean(seconds) / own_seconds:.1f}×"
        return {"Model": name, "Test AUC": cell(scores), "Seconds": cell(seconds), "Ratio": ratio}

    def cell(values: list[float]) -> str:
        return spread(values) if len(values) > 1 else f"{values[0]:.1f}"

    rows = [row(f"`fit`, {SEEDS} seeds", fits)]
    if level := next((each for each in curve if each[0] >= own_val), None):
        rows.append(row(f"Tuned GCN, level on validation at epoch {level[3]}", [level]))
    whole = (*max(curve)[:2], spent)
    return [*rows, row(f"Tuned GCN ({form}), all {PEER_EPOCHS:,} epochs", [whole])]


def budgets() -> list[dict]:
    load_kernels()
    data, rows = graphs.standard_split("Minesweeper", 0), []
    for recipe, budget in (("tuned", 1), ("tuned", 3), ("tuned", 10), ("best", 20)):
        start = time.perf_counter()
        result = fit(data, recipe, time_budget=budget, progress=False)
        row = {"Recipe": f'`"{recipe}"`', "`time_budget`": budget}
        row["Seconds"] = f"{time.perf_counter() - start:.2f}"
        rows.append(row | {"AUC": f"{100 * result.test_scores['roc_auc']:.1f}"})
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    suites = {suite.__name__: suite for suite in (tuned_gcn, budgets)}
    for name in sys.argv[1:] or suites:
        results.write(f"whole-{name}", suites[name]())
