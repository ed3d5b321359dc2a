"""What ``"tuned"`` tries, and what ``"best"`` adds."""

import copy
import itertools
import math
import pickle
import time
from types import SimpleNamespace

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import grid, remove_self_loops, to_dense_adj

from pyg_dualgcn import DualGCN, Recipe, fit, load, predict, save
from pyg_dualgcn.tasks.goal import Goal
from pyg_dualgcn.tasks.registry import REGRESSION
from pyg_dualgcn.training.candidates.base import TrainingRun
from pyg_dualgcn.training.candidates.propagation import PropagationModel
from pyg_dualgcn.training.network import loop
from pyg_dualgcn.training.network.input_steps import KnownLabels
from pyg_dualgcn.training.network.step import OptimizerStep
from pyg_dualgcn.training.search.search import race
from tests.graphs import close, misleading, planted, without

SETTINGS = {"epochs": 40, "num_layers": 2, "second_graph": None}
BEST = Recipe.named("best", **SETTINGS)


def differences(seed=0):
    """A node's class is whether it is above its neighbours, which no average of both shows."""
    generator = torch.Generator().manual_seed(seed)
    edge_index = remove_self_loops(grid(30, 30)[0])[0]
    x = torch.randn(900, 2, generator=generator)
    near = torch.zeros(900).index_add(0, edge_index[1], x[edge_index[0], 0]) / 8
    return Data(x, edge_index, y=(x[:, 0] * near > 0).long())


def networks(result):
    return [each for each in result.candidates if each["recipe"] is not None]


def communities():
    """The features are noise, so only the neighbours' labels or the embedding can tell."""
    data = planted(900)
    data.x = torch.randn(900, 4, generator=torch.Generator().manual_seed(0))
    return data


def test_with_plenty_of_labels_a_residual_model_wins_and_serves_new_graphs():
    result = fit(differences(), Recipe(epochs=100))
    assert type(result.model) is DualGCN and result.model.residual and result.recipe.residual
    new = differences(seed=1)
    assert (predict(result, new, output="predictions") == new.y).float().mean() > 0.85
    plain = [each for each in result.candidates if not each["recipe"].residual]
    assert all(each["epochs"] < 100 and "dropped" in each["outcome"] for each in plain[:2])
    (kept,) = (each for each in result.candidates if each["weight"])
    assert kept["recipe"] == result.recipe and kept["outcome"].startswith("kept")


@pytest.mark.parametrize(("learning_rate", "is_slow"), [(0.001, True), (0.03, False)])
def test_only_a_model_that_learns_slowly_is_tried_deeper(learning_rate, is_slow):
    data = differences()
    data.y = (data.x.prod(1) > 0).long() if is_slow else (data.x[:, 0] > 0).long()
    result = fit(data, Recipe(epochs=50, residual=True, learning_rate=learning_rate))
    tried = [each["recipe"] for each in result.candidates]
    assert any(recipe.num_layers == 12 for recipe in tried) == is_slow
    assert any(recipe.second_graph for recipe in tried)


def test_a_graph_that_a_few_blocks_span_gets_no_more():
    data = differences()
    data.y = (data.x.prod(1) > 0).long()
    data.edge_index = to_dense_adj(data.edge_index)[0].matrix_power(3).nonzero().t()
    result = fit(data, Recipe(epochs=50, residual=True, learning_rate=0.001))
    tried = [each["recipe"] for each in result.candidates]
    assert any(recipe.second_graph for recipe in tried)
    assert {recipe.num_layers for recipe in tried} == {3}


def test_the_race_drops_what_will_not_catch_up_whichever_way_is_better():
    def verdict(metric, scores, to_beat, first_mark=-math.inf, leading=(0,)):
        history, ahead = ([{"val_score": score} for score in each] for each in (scores, leading))
        problem = SimpleNamespace(goal=SimpleNamespace(metric=metric))
        leader = TrainingRun(None, problem, None, ahead, best_epoch=len(ahead) - 1)
        return race(leader, 200, first_mark, metric.merit(to_beat), history)

    r2, mae = REGRESSION.metrics["r2"], REGRESSION.metrics["mae"]
    rising, flat = torch.linspace(0, 0.5, 50).tolist(), [0.5] * 50
    assert verdict(r2, flat, 0.6) and not verdict(r2, flat, 0.4)
    assert not verdict(r2, flat[:24], 0.6)
    assert verdict(r2, rising, 1.1) and not verdict(r2, rising, 0.9)
    assert verdict(mae, flat, 0.4) and not verdict(mae, flat, 0.6)
    assert verdict(r2, rising, 0.9, first_mark=0.3) and not verdict(r2, rising, 0.9, first_mark=0.2)
    # A leader that gained late shows that a pause is no end.
    assert not verdict(r2, flat, 0.6, leading=[0.45] * 50 + [0.6])
    assert verdict(r2, flat, 0.6, leading=[0.55] * 50 + [0.6])


@pytest.mark.parametrize(("lag", "is_dropped"), [(0.2, True), (0.0, False)])
def test_a_second_branch_that_lags_at_first_is_dropped(lag, is_dropped, monkeypatch):
    scores = {}

    def judge(*_):  # So steep that either branch could still catch up.
        return {"val_score": min(0.3 + 0.015 * next(scores["steps"]) - scores["lag"], 0.99)}

    def train(problem, design, controls):
        scores.update(steps=itertools.count(), lag=lag if design.recipe.second_graph else 0)
        return loop.train(problem, design, controls)

    monkeypatch.setattr(Goal, "judge", lambda *_: judge() | {"val_loss": 1.0})
    monkeypatch.setattr("pyg_dualgcn.training.candidates.network.train", train)
    recipe = Recipe(epochs=100, residual=True, num_layers=1, dropout=0.1)
    single, dual = fit(differences(), recipe).candidates
    assert dual["recipe"].second_graph and not single["recipe"].second_graph
    assert (dual["epochs"] < 30) == is_dropped


def test_the_recipe_of_a_result_trains_that_model_alone():
    result = fit(differences(), Recipe(epochs=5, residual=True, num_layers=2))
    again = fit(differences(), result.recipe)
    assert [each["recipe"] for each in again.candidates] == [result.recipe]
    close(again.probabilities, result.probabilities)


def test_with_few_labels_only_plain_models_are_tried():
    assert not any(each["recipe"].residual for each in fit(planted(), Recipe(epochs=2)).candidates)


def test_where_edges_mislead_the_second_graph_knows_the_features(tmp_path):
    def second_graphs(data, **fixed):
        result = fit(data, Recipe.named("tuned", epochs=2, **fixed))
        return [each["recipe"].second_graph for each in result.candidates]

    first, *_, last = second_graphs(misleading())
    assert (first, last) == ("likeness", "ppmi")
    assert "likeness" not in second_graphs(misleading(), second_graph="ppmi")
    pure = planted(300)
    pure.edge_index = pure.edge_index[:, pure.y[pure.edge_index].diff(dim=0)[0] == 0]
    assert "likeness" not in second_graphs(pure)
    result = fit(misleading(), Recipe(epochs=2, second_graph="likeness"))
    save(result, tmp_path)
    assert load(tmp_path).ppmi.options.feature_neighbors == 10
    close(predict(load(tmp_path), misleading()), result.probabilities)


def test_the_papers_layers_are_dropped_unless_they_lead():
    first, *others = fit(planted(), Recipe(epochs=100)).candidates
    (papers,) = (each for each in others if each["recipe"].hops is None)
    assert first["val_score"] == 1 and first["epochs"] == 100
    assert papers["epochs"] < 100 and papers["outcome"].startswith("dropped early")


@pytest.mark.parametrize(
    ("name", "residual", "is_tried"),
    [("tuned", "auto", False), ("tuned", False, True), ("best", "auto", True)],
)
def test_with_plenty_of_labels_a_residual_model_stands_in_for_the_papers_layers(
    name, residual, is_tried
):
    result = fit(differences(), Recipe.named(name, epochs=2, residual=residual))
    hops = [each["recipe"].hops for each in networks(result) if not each["recipe"].residual]
    assert hops and (None in hops) == is_tried


@pytest.mark.parametrize(("gain", "epochs"), [(1e-6, [80]), (0.0, range(31, 40))])
def test_a_residual_model_trains_for_as_long_as_it_gains_at_all(gain, epochs, monkeypatch):
    steps = itertools.count()
    monkeypatch.setattr(
        Goal, "judge", lambda *_: {"val_score": 0.5 + gain * next(steps), "val_loss": 1.0}
    )
    recipe = Recipe(epochs=80, residual=True, num_layers=1, second_graph=None, dropout=0.1)
    assert fit(differences(), recipe).candidates[0]["epochs"] in epochs


def test_a_plain_blend_that_is_not_clearly_better_stays_near_the_tuned_model():
    data = planted(300, features=200, sparse=True)
    data.train_mask = data.train_mask & (torch.arange(300) < 100)
    result = fit(data, Recipe.named("best", epochs=30))
    assert not any(each["recipe"].residual for each in networks(result))
    (tuned,) = (each for each in result.candidates if each["recipe"] == result.recipe)
    assert tuned["weight"] >= 0.5
    assert sum(each["weight"] for each in result.candidates) == pytest.approx(1)


@pytest.mark.parametrize(
    "fixed",
    [
        {"hops": (3, 1)},
        {"residual": False},
        {"num_layers": 2, "dropout": 0.5, "learning_rate": 0.02},  # The defaults, but given.
        {"hidden_channels": 7, "second_graph": "adjacency", "weight_decay": 0.1},
    ],
)
@pytest.mark.parametrize("name", ["tuned", "best"])
def test_what_the_user_fixed_is_respected(fixed, name):
    recipe = pickle.loads(pickle.dumps(Recipe.named(name, epochs=2, **fixed)))
    for each in networks(fit(differences(), recipe)):
        assert {name: getattr(each["recipe"], name) for name in fixed} == fixed
        assert each["epochs"] == 2


def test_without_validation_a_trial_chooses_and_all_labels_train():
    data = differences()
    data.test_mask = torch.arange(900) % 5 == 0
    result = fit(data, Recipe(epochs=100, num_layers=1))
    assert result.model.residual and result.test_scores["roc_auc"] > 0.9
    assert result.val_scores == {} and result.train_mask.sum() == 720


def test_without_features_the_embedding_is_tried():
    result = fit(without(planted(900), "x"), Recipe(epochs=30))
    assert {each["recipe"].embedding for each in result.candidates} == {None, 3}
    assert result.candidates[0]["recipe"].embedding == 3 and result.candidates[0]["val_score"] > 0.9
    roles = without(planted(900), "x").update({"y": torch.randint(3, (900,))})
    assert {each["recipe"].embedding for each in fit(roles, Recipe(epochs=1)).candidates} == {
        None,
        1,
        3,
    }


@pytest.fixture(scope="module")
def best():
    return fit(communities(), BEST)


def test_best_uses_what_tuned_cannot_and_saves_like_any_result(best, tmp_path):
    data, tuned = (
        communities(),
        fit(communities(), Recipe(**SETTINGS)),
    )
    assert best.test_accuracy > 0.9 > 0.8 > tuned.test_accuracy
    assert sum(each["weight"] for each in best.candidates) == pytest.approx(1)
    close(best.model.members[0].state_dict(), tuned.model.state_dict(), 0)
    save(best, tmp_path)
    close(predict(load(tmp_path), data), best.probabilities)


def test_on_another_graph_best_says_what_it_cannot_do(best, recwarn):
    data = communities()
    data.edge_index = data.edge_index.flip(1)
    close(predict(best, data), best.probabilities)
    assert not recwarn.list
    for other in (data.subgraph(torch.randperm(900)), data.subgraph(torch.arange(500))):
        with pytest.warns(UserWarning, match="known labels or embedding cannot be used"):
            assert predict(best, other).shape == (other.num_nodes, 3)


def test_prediction_takes_no_label_from_the_data(best):
    data = communities()
    close(predict(best, data.update({"y": data.y.roll(1)})), best.probabilities)


def label_readers(model):
    return [each for each in model.modules() if isinstance(each, KnownLabels | PropagationModel)]


def test_only_training_labels_are_inputs_and_no_node_sees_its_own(best):
    data, model = communities(), copy.deepcopy(best.model)
    assert label_readers(model)
    for reader in label_readers(model):
        table = reader.table if isinstance(reader, KnownLabels) else reader.targets
        assert torch.equal(table.any(1), data.train_mask)
        table[7, :3] = 50 * table[7, :3].roll(1)
    change = (predict(model, data) - best.probabilities).abs().amax(1)
    assert change[7] < 1e-5 < 1e-2 < change.max()


@pytest.mark.parametrize("batch_size", [None, 100])
def test_no_step_scores_a_label_that_it_shows(batch_size, monkeypatch):
    shown = []

    def checked(step, batch, weight, call=OptimizerStep.__call__):
        (inputs, *_), model = batch.inputs, step.objective.model
        for kind, columns in zip(model.input_steps(), inputs.extras, strict=True):
            if isinstance(kind, KnownLabels):
                assert len(batch.labelled) and not columns[batch.labelled].any()
                assert torch.equal(batch.mask.nonzero()[:, 0], batch.labelled.sort().values)
                shown.append(int(columns[:, -1].sum()))
        return call(step, batch, weight)

    monkeypatch.setattr(OptimizerStep, "__call__", checked)
    fit(communities(), Recipe.named("best", epochs=3), batch_size=batch_size)
    assert shown and 50 < min(shown) <= max(shown) < 300


def test_a_time_budget_cuts_the_running_candidate_short(monkeypatch):
    (only,) = fit(communities(), BEST, time_budget=0).candidates
    assert only["epochs"] == 25

    steps = []  # Each takes a second, by this clock.
    monkeypatch.setattr(time, "perf_counter", lambda: float(len(steps)))
    monkeypatch.setattr(
        OptimizerStep,
        "__call__",
        lambda *a, call=OptimizerStep.__call__: steps.append(1) or call(*a),
    )
    for budget, refit in [(40, False), (210, False), (100, True)]:
        steps.clear()
        result = fit(planted(), time_budget=budget, refit=refit)
        assert (budget / 2 < len(steps) <= budget) if refit else len(steps) == budget
        assert result.test_accuracy > 0.8
    with pytest.warns(UserWarning, match="ran out before the model was trained again"):
        fit(planted(), time_budget=0, refit=True)


@pytest.mark.parametrize("labels", [3, 60])
def test_best_without_validation(labels):
    data = without(planted(300, features=200, sparse=True), "val_mask")
    data.train_mask = torch.arange(300) < labels
    result = fit(data, Recipe.named("best", epochs=30))
    assert result.test_accuracy > 0.6
    close(predict(result, data), result.probabilities)


def test_a_blend_and_a_linear_model_have_embeddings(best):
    assert best.model.embed(communities()).local.shape == (900, 32)
    data = without(planted(), "x")
    linear = fit(data, Recipe(epochs=1, embedding=1, hops=(0, 0), num_layers=1)).model
    assert linear.embed(data).local.shape == (90, 32)


@pytest.mark.parametrize("fixed", [{"embedding": 2}, {"edge_summaries": True}])
@pytest.mark.parametrize("has_features", [True, False])
def test_every_candidate_reads_what_the_user_asked_for(fixed, has_features):
    data = planted(900, features=200, sparse=True).update(
        {"edge_index": torch.randint(900, (2, 999))}
    )
    result = fit(data if has_features else without(data, "x"), Recipe(epochs=1, **fixed))
    for each in result.candidates:
        assert {name: getattr(each["recipe"], name) for name in fixed} == fixed
        assert each["recipe"].residual or not has_features


def test_a_late_lucky_score_does_not_hide_overfitting():
    def luck(y, estimates):
        return float(next(calls))

    calls, data = itertools.count(), differences()
    data.x = torch.randn(900, 16, generator=torch.Generator().manual_seed(0))
    recipe = Recipe(residual=True, **SETTINGS | {"epochs": 60})
    first, second = fit(data, recipe, metric=luck).candidates
    assert first["epochs"] == 60 and second["recipe"].dropout > first["recipe"].dropout


@pytest.mark.parametrize(("columns", "is_far"), [({"knn": 10}, False), ({}, True)])
def test_few_labels_reach_far_unless_the_edges_repeat_the_features(columns, is_far):
    data = planted(400)
    data = Data(data.x, data.edge_index, y=data.y, columns=columns)
    data.train_mask = torch.arange(400) < 9
    assert (fit(data, Recipe(epochs=1)).recipe.hops == (8, 2)) == is_far


@pytest.mark.parametrize(
    ("labels", "given", "weight"), [(9, {}, 2), (27, {}, 1), (9, {"consistency": 1.0}, 1)]
)
def test_with_a_handful_of_labels_consistency_weighs_more(labels, given, weight):
    data = planted(400)
    data = Data(data.x, data.edge_index, y=data.y, train_mask=torch.arange(400) < labels)
    assert fit(data, Recipe(epochs=1, **given)).recipe.consistency == weight


@pytest.mark.parametrize("misleads", [False, True])
def test_with_no_label_to_spare_two_folds_choose_the_hops(misleads):
    data = planted(300, features=60)
    if misleads:
        data.edge_index = torch.randint(300, (2, 1500), generator=torch.Generator().manual_seed(0))
    data.train_mask, data.val_mask = torch.arange(300) < 15, None
    result = fit(data, Recipe(epochs=50))
    assert (result.recipe.hops[0] < 8) == misleads and result.test_accuracy > 0.8
