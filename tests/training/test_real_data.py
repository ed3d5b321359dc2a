import pytest
import torch

from benchmarks import graphs, tasks
from pyg_dualgcn import Recipe, fit

# Validation accuracy after a short run. Each floor is well above the largest class's share.
FLOORS = dict.fromkeys(["Cora", "PubMed", "Cora_ML", "Photo", "CS", "BlogCatalog", "PolBlogs"], 0.7)
FLOORS |= {"CiteSeer": 0.6, "LastFM": 0.6, "Texas": 0.65, "Actor": 0.29, "NELL": 0.2}


@pytest.mark.parametrize("name", FLOORS)
def test_every_graph_goes_straight_into_fit_and_is_learnt(name, needs_data):
    needs_data(*graphs.location(name), *[name] * (name in graphs.PLANETOID))
    data, hops = graphs.load(name), (0, 0) if name in ("Actor", "Texas") else (2, 1)
    epochs = 12 if name == "NELL" else 30  # Its 186 classes make an epoch slow.
    result = fit(data, Recipe(epochs=epochs, hops=hops, learning_rate=0.05, weight_decay=1e-5))
    torch.testing.assert_close(result.probabilities.sum(1), torch.ones(data.num_nodes))
    labels = data.y[result.val_mask]
    assert result.val_accuracy > FLOORS[name] > labels.bincount().max() / len(labels)


@pytest.mark.parametrize(
    ("name", "floor"),
    [("Minesweeper", 0.85), ("Twitch", 0.7), ("US counties", 0.55), ("HumLoc", 0.2)],
)
def test_every_task_is_learnt(name, floor, needs_data):
    needs_data(*graphs.location(tasks.CASES[name].graph))
    recipe = Recipe(residual=True, num_layers=3, second_graph=None, epochs=80)
    result = fit(tasks.CASES[name].data(0), recipe)
    assert result.test_scores[result.metric] > floor


@pytest.mark.parametrize(("recipe", "floor"), [("gcn", 0.79), ("dualgcn", 0.80), ("tuned", 0.825)])
def test_accuracy_on_cora(recipe, floor, needs_data):
    needs_data("Planetoid", "Cora")
    assert fit(graphs.load("Cora"), recipe).test_accuracy > floor
