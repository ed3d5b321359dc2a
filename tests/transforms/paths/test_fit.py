import pytest
import torch

from examples import typed_graph
from pyg_dualgcn import PPMITransform, SummarizePaths, fit, predict
from pyg_dualgcn.training.candidates import trees
from tests.transforms.paths.shop import shop
from tests.transforms.paths.test_summaries import with_another_future
from tests.transforms.paths.test_summarizer import papers


def test_the_example():
    assert min(typed_graph.main().values()) > 0.85


def test_nothing_at_or_after_a_targets_time_changes_its_prediction():
    data = shop(users=40)
    time, model = data["query"].time, fit(data).model
    changed = with_another_future(data, 40.0, torch.Generator().manual_seed(0))
    before, after = predict(model, data), predict(model, changed)
    assert torch.equal(before[time <= 40], after[time <= 40])
    assert not torch.equal(before, after)


def test_two_labels_a_class_are_enough_without_features():
    data = papers()
    data["paper"].train_mask = torch.arange(200) < 8
    assert (fit(data).predictions == data["paper"].y).float().mean() > 0.95
    assert PPMITransform()(SummarizePaths()(data)).ppmi_edge_index.numel()


@pytest.mark.parametrize("has_trees", [True, False])
def test_more_than_a_linear_model_is_tried_with_plenty_of_labels(has_trees, monkeypatch):
    if has_trees:
        pytest.importorskip("lightgbm")
    else:
        monkeypatch.setattr(trees, "is_installed", lambda _: False)
    generator, data = torch.Generator().manual_seed(0), papers(800)
    data["paper"].x, data["paper"].time = (
        torch.randn(800, 1, generator=generator),
        torch.arange(800),
    )
    data["paper"].y = (data["paper"].x[:, 0].abs() > 0.7).long()
    data = data.node_type_subgraph(["paper", "venue"])
    assert fit(data).test_scores["accuracy"] > 0.85
