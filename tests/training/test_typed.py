"""``HeteroData`` through ``fit`` and all that follows it."""

import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.utils import scatter

from pyg_dualgcn import Recipe, audit_labels, explain, fit, load, predict, save, suggest_labels
from pyg_dualgcn.tools.labelling.importance import path_importance
from pyg_dualgcn.training.candidates.linear import Linear
from pyg_dualgcn.training.search.search import Trainer
from tests.graphs import close, planted
from tests.training.baselines import fit_baselines

BUYS = ("user", "buys", "item")


def shop(task="classification", seed=0, timed=False):
    """A user's target follows from the mean value of her purchases, or of the earlier ones."""
    generator, data = torch.Generator().manual_seed(seed), HeteroData()
    data["user"].x = torch.randn(600, 2, generator=generator)
    data["item"].num_nodes = 30
    users, items = (torch.randint(size, (6000,), generator=generator) for size in (600, 30))
    values = torch.randn(6000, generator=generator)
    data[BUYS].edge_index, data[BUYS].edge_attr = torch.stack([users, items]), values[:, None]
    data[BUYS].edge_attr_names, seen = ["value"], torch.ones(6000, dtype=torch.bool)
    if timed:
        data["user"].time = torch.randint(50, 100, (600,), generator=generator)
        data[BUYS].time = torch.randint(100, (6000,), generator=generator)
        seen = data[BUYS].time < data["user"].time[users]
    mean = scatter(values[seen], users[seen], dim_size=600, reduce="mean")
    targets = {"classification": (mean > 0).long(), "regression": 10 * mean + 100}
    data["user"].y = targets.get(task, torch.stack([mean > 0, mean > 0.2], 1).float())
    return data


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
@pytest.mark.parametrize("timed", [False, True])
def test_learns_and_serves_another_graph_after_saving(task, timed, tmp_path):
    data, new = shop(task, timed=timed), shop(task, 1, timed)
    result = fit(data, refit=True)
    assert result.task == task and result.test_scores[result.metric] > 0.9
    save(result, tmp_path)
    close(predict(load(tmp_path), data, output="predictions"), result.predictions)
    errors = predict(load(tmp_path), new, output="predictions").float() - new["user"].y
    assert errors.abs().mean() < (1 if task == "regression" else 0.15)


def test_the_earliest_targets_train_and_nothing_later_reaches_the_model():
    data = shop(timed=True)
    result, time = fit(data), data["user"].time
    assert time[result.train_mask].max() < time[result.val_mask].min()
    start = time[result.test_mask].min()
    assert time[result.val_mask].max() < start
    data["user"].x[result.test_mask] *= 50
    data["user"].y[result.test_mask] = 0
    data[BUYS].edge_attr[data[BUYS].time >= start] = 1e3
    earlier = ~result.test_mask
    close(fit(data).probabilities[earlier], result.probabilities[earlier])


def test_masks_without_validation_a_recipe_batches_and_checkpoints(tmp_path):
    data = shop()
    data["user"].train_mask = torch.arange(600) < 400
    data["user"].test_mask = ~data["user"].train_mask
    result = fit(data, Recipe.named("best", epochs=10), batch_size=200, checkpoint=tmp_path)
    assert result.val_scores == {} and result.test_scores["roc_auc"] > 0.9
    assert list(tmp_path.glob("run-*")) and len(fit(data, result.recipe).predictions) == 600


def test_what_does_not_fit_is_named():
    data = shop()
    model = fit(data).model
    with pytest.raises(TypeError, match="trained on a HeteroData"):
        predict(model, planted())
    with pytest.raises(ValueError, match="'target' names a node type"):
        fit(planted(), target="user")
    data["item"].y = torch.arange(30) % 2
    with pytest.raises(ValueError, match="Pass target="):
        fit(data)
    assert len(fit(data, target="item").predictions) == 30
    assert len(explain(model, data, 0)) == 1
    del data[BUYS]
    with pytest.raises(ValueError, match="buys"):
        predict(model, data)


def test_labelling_explanations_and_baselines():
    data = shop()
    result = fit(data)
    node = int(result.probabilities[:, 1].argmax())
    assert "value" in explain(result, data, node)[0].features[0].name
    assert "item" in next(iter(path_importance(result, data)))
    scores = {
        title: each.test_scores["roc_auc"] for title, each in fit_baselines(data, Recipe()).items()
    }
    assert scores["Its table alone"] < 0.65 < 0.9 < min(scores["Linear"], scores["Trees"])

    data["user"].y[node], data["user"].y[300:] = 0, -1
    assert (suggest_labels(data, 5) >= 300).all()
    data["user"].y[node] = 0
    audit = audit_labels(data, recipe=Recipe(epochs=30, hops=(0, 0), second_graph=None))
    assert node in audit.nodes[:10]


def test_a_graph_of_any_size_has_a_candidate(monkeypatch):
    monkeypatch.setattr("pyg_dualgcn.training.candidates.columns._MAX_ENTRIES", 0)
    data = shop()
    data["user"].train_mask = torch.arange(600) < 100
    data["user"].test_mask = ~data["user"].train_mask
    assert fit(data, batch_size=64).test_scores["roc_auc"] > 0.8
    best = fit(data, Recipe.named("best", epochs=1), batch_size=64)
    assert any(each["outcome"].endswith("would be too large") for each in best.candidates)


@pytest.mark.parametrize("settings", [{"embedding": 2}, {"edge_summaries": True}])
def test_settings_that_need_a_residual_model_get_one(settings):
    recipe = fit(shop(), Recipe(epochs=2, **settings)).candidates[0]["recipe"]
    assert recipe.residual and settings.items() <= vars(recipe).items()


def test_targets_with_a_time_get_no_embedding():
    with pytest.raises(ValueError, match="later edges"):
        fit(shop(timed=True), Recipe(embedding=2))


def test_a_model_that_the_budget_cut_short_does_not_replace_the_validated_one(monkeypatch):
    is_late, fit_linear = [False], Linear.fit

    def late_without_validation(candidate, problem, controls):
        is_late[0] = problem.labels.val is None
        return fit_linear(candidate, problem, controls)

    data = shop("regression")
    validated = fit(data).predictions
    monkeypatch.setattr(Linear, "fit", late_without_validation)
    monkeypatch.setattr(Trainer, "is_late", lambda *_: is_late[0])
    with pytest.warns(UserWarning, match="ran out before the model was trained again"):
        close(fit(data, refit=True).predictions, validated)


def test_a_useless_column_does_not_hide_the_communities():
    data, y = HeteroData(), torch.arange(600) % 3
    users = torch.arange(600).repeat(6)
    data["user"].x, data["user"].y, data["item"].num_nodes = torch.randn(600, 1), y, 300
    data[BUYS].edge_index = torch.stack([users, 3 * torch.randint(100, (3600,)) + y[users]])
    result = fit(data, Recipe(epochs=1))
    assert result.model.summarizer.is_transductive and result.test_accuracy > 0.95


@pytest.mark.parametrize("telling", ["tags", "clubs"])
def test_with_few_labels_validation_chooses_the_view_to_embed(telling):
    """Clubs join users directly. Tags lie beyond their own posts, where no round trip leads."""
    torch.manual_seed(0)
    data, y, users = HeteroData(), torch.arange(600) % 2, torch.arange(600).repeat(3)
    data["user"].y, data["user"].num_nodes, data["post"].num_nodes = y, 600, 1800
    data["user"].train_mask, data["user"].val_mask, data["user"].test_mask = (
        torch.arange(600).div(40, rounding_mode="floor").clamp(max=2) == part for part in range(3)
    )
    data["user", "wrote", "post"].edge_index = torch.stack([users, torch.arange(1800)])
    for start, end, owners in [("user", "clubs", users), ("post", "tags", users.repeat(2))]:
        sides = y[owners] if end == telling else torch.randint_like(owners, 2)
        starts = torch.arange(len(owners)) % data[start].num_nodes
        data[end].num_nodes, ends = 400, 200 * sides + torch.randint_like(owners, 200)
        data[start, "has", end].edge_index = torch.stack([starts, ends])
    assert fit(data).test_scores["roc_auc"] > 0.95
