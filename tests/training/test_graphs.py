"""Several graphs in one ``fit``."""

import pytest
import torch
from torch_geometric.data import InMemoryDataset

from pyg_dualgcn import PPMITransform, Recipe, fit, predict
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from tests.graphs import close, planted, with_targets, without

MASKS = ("train_mask", "val_mask", "test_mask")
QUICK = Recipe(epochs=60, hops=None, node_dropout=0.0)


def graphs(count=10, task="classification"):
    return [without(with_targets(task, 60, seed), *MASKS) for seed in range(count)]


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_whole_graphs_are_held_out_and_new_ones_labelled(task):
    data = graphs(task=task)
    result = fit(data, QUICK)
    roles = torch.stack([getattr(result, name).view(10, 60).any(1) for name in MASKS])
    assert roles.sum(1).tolist() == [6, 2, 2] and (roles.sum(0) == 1).all()
    assert result.test_scores[result.metric] > 0.7
    close(torch.cat([predict(result, graph) for graph in data]), predict(result, data))
    close(predict(result, data, output="predictions"), result.predictions)


def test_a_test_graph_has_no_influence_at_all():
    data = graphs(4)
    first = fit(data, QUICK, val_graphs=[2], test_graphs=[0])
    assert first.test_mask[:60].all() and first.val_mask[120:180].all()
    data[0] = without(planted(33, seed=9), *MASKS)
    second = fit(data, QUICK, val_graphs=[-2], test_graphs=[0])
    close(first.model.state_dict(), second.model.state_dict(), 0)


def test_a_dataset_equals_a_list_and_each_graph_has_its_own_ppmi():
    data, dataset = [planted(60, seed=seed) for seed in range(3)], InMemoryDataset()
    data[1].edge_weight = torch.ones(data[1].num_edges)
    expected = fit(data, QUICK)
    assert torch.equal(expected.val_mask, torch.cat([graph.val_mask for graph in data]))
    del data[1].edge_weight
    dataset.data, dataset.slices = dataset.collate(data)
    dataset.transform = PPMITransform()
    close(fit(dataset, QUICK).probabilities, expected.probabilities, 0.01)
    close(fit(dataset[:1], QUICK).probabilities, fit(dataset[0], QUICK).probabilities)


def test_few_graphs_are_split_by_node_and_a_graph_may_be_unlabelled():
    data = graphs(3)
    data[2] = without(data[2], "y")
    data[2].x = data[2].x.to_sparse_csr()
    result = fit(data, QUICK, batch_size=64)
    assert result.test_mask.view(3, 60).any(1).tolist() == [True, True, False]
    assert (result.predictions[120:] == torch.arange(60) % 3).float().mean() > 0.8


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no graph"),
        ([planted(), planted(features=5)], {}, r"same width \(got \[5, 12\]"),
        ([without(planted(), "x")] * 2, {}, "LocalDegreeProfile"),
        ([planted(), planted().update({"y": torch.tensor([1])})], {}, "graph 1.*Graph-level"),
        (graphs(3), {"test_graphs": [3]}, "among the 3 graphs"),
        (graphs(3), {"val_graphs": [1], "test_graphs": [1]}, "both validate and test"),
        (graphs(2), {"test_graphs": [0, 1]}, "no labelled node"),
    ],
)
def test_graphs_that_do_not_go_together_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(data, QUICK, **options)


def test_a_test_graph_does_not_move_the_threshold():
    data = [without(with_targets("multilabel", 60, seed), *MASKS) for seed in range(3)]
    first = Pipeline.of(fit(data, QUICK, test_graphs=[2])).readout
    data[2].x = data[2].x + 1
    assert Pipeline.of(fit(data, QUICK, test_graphs=[2])).readout.threshold == pytest.approx(
        first.threshold
    )


def test_graphs_with_no_known_target_are_never_held_out():
    data = graphs(12)
    for graph in data[5:]:
        graph.y = torch.full_like(graph.y, -1)
    result = fit(data, Recipe(epochs=1))
    assert not (result.val_mask | result.test_mask)[300:].any()
