"""Label propagation, the linear model and the trees: as baselines, and in a blend."""

from dataclasses import replace

import pytest
import torch

from pyg_dualgcn import DualGCN, GCNConv, Recipe, audit_labels, explain, fit, load, predict, save
from pyg_dualgcn.training.candidates import trees
from tests.graphs import close, planted, with_targets, without
from tests.training.baselines import fit_baselines

KINDS = ["Label propagation", "Linear", "Trees"]
FLOORS = {"classification": 0.85, "multilabel": 0.9, "regression": 0.6}


@pytest.mark.parametrize("task", FLOORS)
@pytest.mark.parametrize("refit", [False, True])
def test_each_kind_learns_every_task_and_is_saved_and_explained(task, refit, tmp_path):
    data = with_targets(task)
    results = fit_baselines(data, Recipe(), refit=refit)
    constant = "Mean" if task == "regression" else "Majority class"
    assert list(results) == ["Plain GCN", *KINDS, "No edges", constant]
    for title, result in results.items():
        assert title not in KINDS or result.test_scores[result.metric] > FLOORS[task], title
        save(result, tmp_path)
        close(predict(load(tmp_path), data, output="predictions"), result.predictions)
    assert results[constant].test_scores[results[constant].metric] < 0.6


@pytest.mark.parametrize(
    "data", [planted(300, features=200, sparse=True), without(planted(300), "x")]
)
def test_words_and_no_features(data):
    results = fit_baselines(data, Recipe())
    assert min((results[title].test_accuracy, title) for title in KINDS) > (0.7,)


def test_a_blend_lists_them_and_says_when_trees_are_skipped(monkeypatch):
    recipe = Recipe.named("best", epochs=2)
    tried = {each["name"]: each for each in fit(planted(), recipe).candidates}
    assert all(tried[kind.lower()]["recipe"] is None for kind in KINDS)
    assert all(tried[kind.lower()]["val_score"] > 0.5 for kind in KINDS)
    monkeypatch.setattr(trees, "is_installed", lambda extra: False)
    result = fit(planted(), recipe)
    (skipped,) = (each for each in result.candidates if each["name"] == "trees")
    assert skipped["val_score"] is None and "skipped" in skipped["outcome"]
    assert "extra 'trees'" in skipped["outcome"]
    assert type(fit(planted(), Recipe(epochs=2)).model) is DualGCN


@pytest.mark.parametrize("member", ["LinearModel", "TreeModel"])
def test_a_blend_of_any_kinds_names_the_column_that_decides(member):
    data = planted(600)
    data.y = (data.x[:, 5] > data.x[:, 5].median()).long()
    blend = fit(data, Recipe.named("best", epochs=1, hops=None)).model
    kinds = [type(each).__name__ for each in blend.members]
    alone = fit_baselines(data, Recipe())["Linear" if member == "LinearModel" else "Trees"].model
    blend.members.append(alone.members[0])
    blend.shares = [(0.0, 1.0)] * len(kinds) + [(1.0, 1.0)]
    (found,) = explain(blend, data, int(data.x[:, 5].argmax()))
    assert found.features[0].name == "5" and found.features[0].share > 0.3 and found.own_share > 0.5


@pytest.mark.parametrize("metric", ["mae", "rmse"])
def test_an_error_keeps_its_lowest_epoch(metric):
    result = fit(with_targets("regression"), Recipe(epochs=30, hops=None), metric=metric)
    scores = [epoch["val_score"] for epoch in result.history]
    assert result.val_scores[metric] == pytest.approx(min(scores)) and min(scores) < scores[0]


def test_the_recipe_of_a_blend_that_reads_the_embedding_trains_again():
    data = planted(600)
    data.x, data.y = torch.randn(600, 2), data.y + 0.1 * torch.randn(600)
    recipe = Recipe.named("best", epochs=10, num_layers=1, second_graph=None, embedding=3)
    result = fit(data, recipe)
    assert result.recipe.embedding == 3
    assert fit(data, result.recipe).test_scores["r2"] > 0.3
    data.train_mask, data.val_mask = torch.arange(600) < 30, None
    assert len(audit_labels(data, recipe=replace(recipe, epochs=1)).nodes) == 30


def test_save_refuses_a_layer_that_load_would_not_restore(tmp_path):
    class Doubled(GCNConv):
        def forward(self, *arguments):
            return 2 * super().forward(*arguments)

    for residual, layer in [(False, Doubled(4, 4)), (True, GCNConv(4, 4, improved=True))]:
        model = DualGCN(4, 4, 4, residual=residual)
        model.convs[1] = layer
        with pytest.raises(ValueError, match=r"layer 'convs\.1' was replaced or changed"):
            save(model, tmp_path)
    assert not list(tmp_path.iterdir())
    subclass = type("Halved", (DualGCN,), {"forward": lambda self, data: None})
    with pytest.raises(ValueError, match=r"without Halved\.forward"):
        save(subclass(4, 4, 4), tmp_path)
    with pytest.raises(ValueError, match=r"without Halved\.forward"):
        predict(subclass(12, 4, 4), planted())


def test_recipes_that_train_differently_are_not_equal():
    given = Recipe.named("tuned", dropout=0.5)
    assert given != Recipe() and given == Recipe(dropout=0.5)
    assert repr(given).endswith("fixed=('dropout',))") and "fixed" not in repr(Recipe())
    assert len({given, Recipe(), Recipe(residual="auto")}) == 2


def test_patience_reaches_the_trees():
    data = with_targets("regression")
    hasty, patient = (
        fit_baselines(data, Recipe(), patience=patience)["Trees"].model for patience in (1, 200)
    )
    rounds = [
        each.boosters[0].current_iteration()
        for model in (hasty, patient)
        for each in model.modules()
        if isinstance(each, trees.TreeModel)
    ]
    assert rounds[0] < rounds[1]
