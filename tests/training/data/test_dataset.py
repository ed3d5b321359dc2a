"""A graph is prepared once, and nothing of it is lost or leaked."""

from collections import Counter

import pytest
import torch
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn import Recipe, fit, label_nodes, predict
from pyg_dualgcn.training.data import dataset
from pyg_dualgcn.training.data.dataset import FitOptions, PreparedDataset
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from tests.graphs import planted, with_targets, without

QUICK = Recipe(epochs=3, hidden_channels=4)
MASKS = "train_mask", "val_mask", "test_mask"
SEEN = ("visit", "of", "patient")


def visits(count=60):
    """A coin flip for each patient, on each of her five visits."""
    data, patient = HeteroData(), torch.arange(5 * count) % count
    data["patient"].x, data["visit"].x = torch.randn(count, 3), torch.randn(5 * count, 2)
    data["visit"].y = torch.randint(2, (count,))[patient]
    data[SEEN].edge_index = torch.stack([torch.arange(5 * count), patient])
    return data, patient


def test_label_nodes_prepares_once_and_predicts_once_for_each_model(monkeypatch):
    calls, predicted = Counter(), []

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls.update([name]) or function(*a))

    steps = "as_graphs", "local_graph", "ppmi_matrix", "fitted"
    for name in steps:
        count(FeatureScaling if name == "fitted" else dataset, name)
    outputs = Pipeline.outputs
    monkeypatch.setattr(
        Pipeline, "outputs", lambda *a, **b: predicted.append(a[0].first) or outputs(*a, **b)
    )
    run = label_nodes(without(planted(), *MASKS), QUICK, folds=2, runs=2)
    assert calls == dict.fromkeys(steps, 1) | {"fitted": 2}  # The likeness graph scales for itself.
    # The model on all labels is matched to the one that validated.
    assert len(predicted) == len(set(predicted)) == 2 * 2 * len(run._evaluation.outcomes) + 2


def test_accuracy_is_that_of_the_predictions():
    data = planted(600)
    data.y = ((data.y == 0) & (data.x[:, 0] > 1)).long()
    result = fit(data, QUICK)
    is_right = (result.predictions == data.y).float()
    assert not result.predictions.equal(result.probabilities.argmax(1))
    assert result.test_accuracy == pytest.approx(float(is_right[data.test_mask].mean()))
    assert result.val_accuracy == pytest.approx(float(is_right[data.val_mask].mean()), abs=0.011)


def test_amounts_that_are_never_negative_are_not_predicted_so():
    data = with_targets("regression")
    data.y = torch.stack([data.x[:, 0] - 0.9, data.x[:, 0] - 0.9], 1)
    data.y[:, 0] = data.y[:, 0].relu()
    result = fit(data, Recipe(epochs=60, hops=(0, 0), num_layers=1, second_graph=None))
    for values in (result.predictions, predict(result, data)):
        assert values[:, 0].min() == 0 > values[:, 1].min()


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ("train_idx", "val_idx", "test_idx"),
        ("idx_train", "valid_mask", "is_test"),
        ("training_nodes", "dev_ids", "test_mask"),
    ],
)
def test_masks_are_read_under_any_usual_name(names, is_typed):
    data = planted()
    masks = [data.pop(name) for name in MASKS]
    data = data.to_heterogeneous() if is_typed else data
    for name, mask in zip(names, masks, strict=True):
        data.node_stores[0][name] = mask if "mask" in name else mask.nonzero()[:, 0].numpy()
    assert all(map(torch.equal, PreparedDataset(data, FitOptions()).split(0), masks))


def test_overlapping_masks_are_refused_until_they_are_parted():
    data = planted()
    data.train_mask = torch.ones(90, dtype=torch.bool)
    with pytest.raises(ValueError, match="train_mask and val_mask share 30") as caught:
        fit(data, QUICK)
    masks = data.to_dict()
    for line in str(caught.value).splitlines():
        exec(line.rpartition("as with ")[2], {}, masks)
    assert fit(Data(**masks), QUICK).train_mask.sum() == 30


def test_a_time_on_a_data_is_refused_and_its_remedy_hides_later_nodes():
    y, nodes = torch.randint(2, (400,)), torch.arange(400)
    edges = torch.stack([nodes + 400, nodes])  # A later node tells each label.
    data = Data(torch.cat([torch.randn(400), y])[:, None], edges, time=torch.arange(800))
    data.y = torch.cat([y, torch.full_like(y, -1)])
    with pytest.raises(ValueError, match=r"data\.to_heterogeneous\(\)"):
        fit(data, QUICK)
    result = fit(data.to_heterogeneous(), QUICK)
    assert result.test_scores["roc_auc"] < 0.7 and result.test_mask[320:400].all()


def test_all_that_would_not_be_read_is_listed_at_once():
    data, _ = visits()
    data["patient"].update({"feat": data["patient"].pop("x"), "num_nodes": 60})
    data["patient"].node_id, data[SEEN].rating = torch.arange(60), torch.rand(300)
    data["visit"].split = ["train", "test"] * 150
    with pytest.raises(ValueError) as caught:
        fit(data, QUICK)
    lines = str(caught.value).splitlines()
    assert len(lines) == 3 and all(map(str.__contains__, lines, ["'feat'", ".split", ".rating"]))
    data["patient"].x, data[SEEN].edge_attr = data["patient"].feat, data[SEEN].pop("rating")
    del data["visit"].split
    assert fit(data, QUICK).test_accuracy is not None


def test_drawn_splits_and_folds_follow_the_ids_and_not_the_rows():
    data, order = without(planted(), *MASKS), torch.randperm(90)
    data.node_ids = [f"n{node}" for node in range(90)]
    moved = data.subgraph(order).update({"node_ids": [data.node_ids[node] for node in order]})
    first, second = (PreparedDataset(each, FitOptions()) for each in (data, moved))
    assert all(a[order].equal(b) for a, b in zip(first.split(1), second.split(1), strict=True))
    assert first.splitter.folds(first.y, 4, 1)[order].equal(second.splitter.folds(second.y, 4, 1))
    assert not first.split(1).test.equal(first.split(2).test)


def test_a_patient_stays_in_one_part_and_one_fold():
    data, patient = visits()
    prepared = PreparedDataset(data, FitOptions())
    folds = prepared.splitter.folds(prepared.y, 5, 0)
    for parts in (prepared.split(0), [folds == fold for fold in range(5)]):
        assert sum(len(patient[part].unique()) for part in parts) == 60
        assert all(part.sum() >= 50 for part in parts)
