import pytest
import torch

from benchmarks import graphs
from pyg_dualgcn import Recipe, fit


@pytest.mark.parametrize("name", [*graphs.PLANETOID, *graphs.UNSPLIT, *graphs.AWKWARD, "NELL"])
def test_every_graph_goes_straight_into_fit(name, needs_data):
    needs_data(*graphs.location(name), *[name] * (name in graphs.PLANETOID))
    data = graphs.load(name)
    result = fit(data, Recipe(epochs=3, hops=(2, 1)))
    assert len(result.probabilities) == data.num_nodes
    torch.testing.assert_close(result.probabilities.sum(1), torch.ones(data.num_nodes))
    assert result.history[-1]["val_loss"] < result.history[0]["val_loss"] + 0.1


@pytest.mark.parametrize(("recipe", "floor"), [("gcn", 0.79), ("dualgcn", 0.80), ("tuned", 0.825)])
def test_accuracy_on_cora(recipe, floor, needs_data):
    needs_data("Planetoid", "Cora")
    assert fit(graphs.load("Cora"), recipe).test_accuracy > floor
