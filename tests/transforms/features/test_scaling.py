"""Inputs that cannot be poisoned."""

import pytest
import torch
from scipy import stats

from pyg_dualgcn import DualGCN, DualNeighborLoader, PPMITransform, Recipe, fit, predict
from pyg_dualgcn._backend.ops.features import as_tensor
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from tests.graphs import close, planted


def scaled(x):
    return as_tensor(FeatureScaling.fitted(x, "auto")(x))


def test_a_narrow_table_becomes_the_normal_scores_of_its_ranks():
    x = torch.stack([torch.randn(5000).exp(), torch.rand(5000), torch.randint(3, (5000,))], 1)
    scores = stats.norm.ppf((stats.rankdata(x, axis=0) - 0.5) / 5000).clip(-2.6, 2.6)
    close(scaled(x) * 3**0.5, torch.from_numpy(scores).float(), 0.05)


def test_words_keep_their_proportions_and_a_measurement_beside_them_is_ranked(path):
    words = planted(300, features=200, sparse=True).x * torch.randint(1, 4, (300, 200))
    close(scaled(words), torch.nn.functional.normalize(words))
    year = torch.randn(300, 1)
    expected = scaled(torch.cat([words, year], 1))
    words[:, 5] *= 1e6
    other = torch.cat([words / 1000, 2000 + 30 * year], 1)
    for form in (other, other.to_sparse()):
        unaffected = words[:, 5] == 0
        close(scaled(form)[unaffected], expected[unaffected], 0.01)
        assert (scaled(form) - expected).abs().max() < 0.4


def test_a_node_without_features_stays_at_the_centre_and_a_rare_flag_survives():
    x = torch.cat([100 + torch.randn(1000, 3), torch.zeros(1000, 1)], 1)
    x[:50], x[99, 3] = 0, 1
    assert not scaled(x)[:50].any()
    assert scaled(x)[99, 3] > scaled(x)[100, 3] + 1
    x[98, 3], x[500, 3] = 1, 999999
    assert scaled(x)[99, 3] > scaled(x)[100, 3] + 1


def set_cells(x, rows, value):
    x = x.clone()
    x[rows, 0] = value
    return x


POISONS = {
    "units": lambda x: x * torch.logspace(-6, 6, 12) + torch.logspace(-5, 7, 12),
    "skew": lambda x: (8 * x).exp(),
    "one wild cell": lambda x: set_cells(x, 5, 999999),
    "-999 for missing": lambda x: set_cells(x, slice(None, None, 100), -999),
    "a few zeros near 100": lambda x: set_cells(x + 100, slice(None, None, 100), 0),
}


@pytest.mark.filterwarnings("ignore:Feature column")
@pytest.mark.parametrize("changes", [{"hops": (2, 2)}, {"residual": True, "num_layers": 1}])
def test_no_poison_moves_accuracy_by_a_point(changes):
    data, recipe = planted(3000), Recipe(epochs=40, **changes)
    expected = fit(data, recipe).test_accuracy
    assert expected > 0.9
    for name, poison in POISONS.items():
        accuracy = fit(data.clone().update({"x": poison(data.x)}), recipe).test_accuracy
        assert accuracy == pytest.approx(expected, abs=0.01), name


def test_wild_values_are_pointed_out_and_stay_local():
    data = planted(600)
    result, wild = fit(data, Recipe(epochs=40, hops=None)), data.clone()
    wild.x[5, 3] = 999999
    with pytest.warns(UserWarning, match="column 3 reaches 999999, far outside what the model"):
        assert (predict(result, wild).argmax(1) == result.predictions).float().mean() > 0.99
    with pytest.warns(UserWarning, match="column 3 reaches 999999"):
        fit(wild, Recipe(epochs=1))


def test_the_unit_of_the_weights_does_not_matter():
    data, recipe = planted(300), Recipe(epochs=20, hops=None)
    weight = torch.rand(data.num_edges) + 0.5
    plain, tiny = (
        fit(data.clone().update({"edge_weight": weight * unit}), recipe) for unit in (1, 1e-3)
    )
    close(plain.probabilities, tiny.probabilities, 0.01)


def test_a_loader_with_other_loops_than_the_model_is_refused():
    data = planted()
    data = PPMITransform()(data.update({"edge_weight": torch.full((data.num_edges,), 0.25)}))
    model, options = fit(data, Recipe(epochs=1, hops=None)).model, {"undirected": True}
    batch = next(iter(DualNeighborLoader(data, [-1, -1], loop_weight=0.25, **options)))
    close(model(batch).local[0], model(data).local[0])
    with pytest.raises(ValueError, match=r"loop_weight=0\.25"):
        model(next(iter(DualNeighborLoader(data, **options))))


def test_the_unit_of_the_weights_travels_with_the_state_and_another_is_refused():
    data = planted()
    data.edge_weight = torch.full((data.num_edges,), 20.0)
    result, fresh = fit(data, Recipe(epochs=5, hops=None)), DualGCN(12, 32, 3, undirected=True)
    fresh.load_state_dict(result.model.state_dict())
    close(predict(fresh, data), result.probabilities)
    with pytest.raises(ValueError, match="median edge weight is 1, far from the 20"):
        predict(result, planted())


def test_a_column_in_another_unit_is_refused_until_it_is_limited():
    result, data = fit(planted(), Recipe(epochs=2, hops=None)), planted()
    data.x[:, 4] *= 1000
    with pytest.raises(ValueError, match="column 4 is about") as caught:
        predict(result, data)
    exec(str(caught.value).rpartition(" with ")[2], {"data": data})
    assert predict(result, data).isfinite().all()


def test_values_that_only_rounding_parts_get_one_score():
    value = torch.tensor(0.4)
    near = [value, value.nextafter(torch.tensor(1.0))]
    x = torch.tensor([0.0, *near, 1.0]).repeat_interleave(25).unsqueeze(1)
    scores = FeatureScaling.fitted(x, "auto").rescale(x)[::25, 0]
    assert scores[0] < scores[1] == scores[2] < scores[3]
    counts = 2**23 + torch.arange(8.0).unsqueeze(1)  # As near, but they are all there is.
    assert FeatureScaling.fitted(counts, "auto").rescale(counts).diff(dim=0).gt(0).all()
