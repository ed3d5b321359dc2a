"""Amounts that are skewed, with many zeros."""

import pytest
import torch
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn import Recipe, fit, label_nodes


def spending(size=600, seed=0):
    """The median is 0 in one group and 10 in the other. A tenth of each spend 1,000 more."""
    generator = torch.Generator().manual_seed(seed)
    group = torch.arange(size) % 2
    y = 10.0 * group + 1000 * (torch.rand(size, generator=generator) < 0.1)
    x = torch.cat([torch.eye(2)[group], torch.randn(size, 2, generator=generator)], 1)
    return Data(x=x, y=y, edge_index=torch.arange(size).repeat(2, 1))


def typed(data):
    graph = HeteroData()
    graph["customer"].update({"x": data.x, "y": data.y})
    return graph


@pytest.mark.parametrize("second_graph", [None, "adjacency"])
def test_a_network_learns_the_median_under_mae_and_else_the_mean(second_graph):
    recipe = Recipe(epochs=40, hops=None, residual=True, num_layers=2, second_graph=second_graph)
    data = spending()
    data.train_mask = torch.ones(600, dtype=torch.bool)
    medians, means = (fit(data, recipe, task="regression", metric=m) for m in ("mae", "rmse"))
    assert medians.predictions.mean() < 30 < 70 < means.predictions.mean()


def test_the_linear_model_and_the_constant_learn_the_median_under_mae():
    data = spending()
    run = label_nodes(typed(data), Recipe(epochs=2), task="regression", metric="mae")
    train, test = data.y[run.result.train_mask], data.y[run.result.test_mask]
    scores, best = run.scores["mae"], (test - train.median()).abs().mean().item()
    assert scores.iloc[-1] == pytest.approx(best, rel=1e-4)
    assert scores["Linear"] < best


@pytest.mark.parametrize("metric", ["mae", "r2", lambda y, guess: -(y - guess).abs().median()])
@pytest.mark.parametrize("seed", range(3))
def test_a_blend_is_no_worse_on_validation_than_its_best_member(metric, seed):
    result = fit(typed(spending(seed=seed)), Recipe(epochs=5), task="regression", metric=metric)
    sign = -1 if metric == "mae" else 1
    members = [sign * each["val_score"] for each in result.candidates if each["epochs"]]
    assert len(members) > 1
    assert sign * result.val_scores[result.metric] >= max(members) - 1e-4
