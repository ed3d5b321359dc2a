import json

import pytest
import torch
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn import SummarizePaths
from pyg_dualgcn.transforms.paths import Summarizer, planning, summaries
from pyg_dualgcn.transforms.paths.target import resolve_target
from tests.transforms.paths.shop import BOUGHT, PAID, SOLD_BY, shop

WRITES, AT = ("author", "writes", "paper"), ("paper", "at", "venue")


def papers(size=200, words=0, venues=4, seed=0):
    """Authors keep to the papers of one of four areas, and so do venues and words."""
    generator = torch.Generator().manual_seed(seed)
    data, area = HeteroData(), torch.arange(size) % 4
    data["paper"].num_nodes, data["paper"].y = size, area
    data["author"].num_nodes, data["venue"].num_nodes = size // 2, venues
    authors = 4 * torch.randint(size // 8, (3, size), generator=generator) + area
    data[WRITES].edge_index = torch.stack([authors.flatten(), torch.arange(size).repeat(3)])
    data[AT].edge_index = torch.stack([torch.arange(size), area])
    if words:
        is_typical = torch.arange(words) % 4 == area[:, None]
        data["paper"].x = (torch.rand(size, words, generator=generator) < 0.2 * is_typical).float()
    return data


def reloaded(fitted):
    copy = Summarizer.from_description(json.loads(json.dumps(fitted.describe(), allow_nan=False)))
    copy.load_state_dict(fitted.state_dict())
    return copy


@pytest.mark.parametrize("data", [shop(), shop(target="user"), papers(), papers(words=300)])
def test_it_is_restored_from_json_and_buffers_and_changes_nothing(data):
    kept = repr(data), torch.get_rng_state()
    fitted = Summarizer.fitted(data)
    out, again = fitted(data), reloaded(fitted)(data)
    assert out.x.dtype == torch.float32 and out.x.isfinite().all()
    assert torch.equal(out.x, again.x) and torch.equal(out.edge_index, again.edge_index)
    assert len(set(out.feature_names)) == out.x.size(1) == len(fitted.column_paths)
    assert out.y is data[fitted.target].y
    assert repr(data) == kept[0] and torch.equal(torch.get_rng_state(), kept[1])


def test_edges_join_the_targets_that_share_a_node():
    out = SummarizePaths()(papers())
    assert out.is_undirected() and not out.has_self_loops() and not out.has_isolated_nodes()
    assert torch.equal(*out.y[out.edge_index]) and (out.edge_weight > 0).all()


def test_edge_weights_steer_the_edges_among_targets():
    data = HeteroData(a={"x": torch.eye(4)})
    data["a", "to", "a"].edge_index = torch.tensor([[0, 0, 0], [1, 2, 3]])
    data["a", "to", "a"].edge_weight = torch.tensor([1.0, 3, 0])
    out = SummarizePaths("a")(data)
    assert out.edge_index.tolist() == [[0, 0, 1, 2], [1, 2, 0, 0]]
    assert float(out.edge_weight[1] / out.edge_weight[0]) == pytest.approx(3)


def test_a_hub_costs_its_edges_and_not_their_square(monkeypatch):
    size, data = 3000, HeteroData()
    data["a"].x, data["hub"].num_nodes = torch.rand(size, 1), 1
    data["a", "in", "hub"].edge_index = torch.stack([torch.arange(size), torch.zeros(size).long()])
    out = SummarizePaths("a")(data)
    assert 0 < out.num_edges <= 64 * size and out.edge_index[0].bincount().max() < 200

    data["a"].time, read = torch.arange(size), []
    ranges = summaries.Ranges
    monkeypatch.setattr(
        summaries, "Ranges", lambda *a, **k: read.append(ranges(*a, **k)) or read[-1]
    )
    out = SummarizePaths("a")(data)
    assert max(len(each.positions) for each in read) <= 20 * size
    means = data["a"].x[:, 0].cumsum(0) / torch.arange(1, size + 1)
    column = out.feature_names.index("mean x[0] of a of hub")
    torch.testing.assert_close(out.x[1:, column], means[:-1])


def test_only_a_graph_without_features_is_tied_to_its_nodes():
    tied = reloaded(Summarizer.fitted(papers()))
    assert tied.is_transductive and "PPMI embedding" in tied.column_paths
    with pytest.raises(ValueError, match="tied to the nodes"):
        tied(papers(seed=1))
    free = Summarizer.fitted(papers(words=300))
    assert not free.is_transductive
    assert free(papers(400, words=300, seed=1)).x.shape == (400, len(free.column_paths))
    with pytest.raises(ValueError, match="4 nodes of 'venue'"):
        free(papers(words=300, venues=5))
    with pytest.raises(ValueError, match="later edges"):
        Summarizer.fitted(shop(), embedding=True)


def test_a_small_type_is_a_category_that_is_matched_by_id():
    data = papers(words=8)
    data["venue"].node_ids = ["a", "b", "c", "d"]
    transform = SummarizePaths()
    out = transform(data)
    assert torch.equal(out.x[:, out.feature_names.index("id=c of venue")], (out.y == 2).float())
    data["venue"].node_ids, data["venue"].num_nodes = ["new", "d", "c", "b", "a"], 5
    data[AT].edge_index[1] = 4 - data[AT].edge_index[1]
    assert torch.equal(transform(data).x, out.x)


@pytest.mark.parametrize("words", [8, 300])
@pytest.mark.parametrize(
    "form", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.Tensor.long]
)
def test_all_forms_of_x_agree(form, words):
    data = papers(words=words)
    fitted = Summarizer.fitted(data)
    expected = fitted(data).x
    data["paper"].x = form(data["paper"].x)
    torch.testing.assert_close(fitted(data).x, expected, atol=1e-4, rtol=0)
    assert Summarizer.fitted(data).column_paths == fitted.column_paths


@pytest.mark.parametrize("dense", [False, True])
def test_wide_features_keep_their_classes_and_measurements(dense):
    data = papers(words=600)
    x = data["paper"].x + dense * (5 + 0.05 * torch.randn(200, 600))
    x[:, 7] = torch.arange(200) * 1e6
    x[3, 7] = x[4, 9] = torch.nan
    data["paper"].x = x
    fitted = Summarizer.fitted(data)
    out = fitted(data)
    assert dense or "x[7]" in out.feature_names
    own = out.x[:, [path == "paper" for path in fitted.column_paths]]
    nearest = torch.cdist(own, own).fill_diagonal_(torch.inf).argmin(1)
    assert (out.y[nearest] == out.y).float().mean() > 0.7  # By chance, 0.25.


def test_empty_stores_are_fine_in_training_and_later():
    data = shop(target="user")
    fitted = Summarizer.fitted(data)
    empty = data.edge_subgraph({PAID: torch.empty(0).long()})
    empty["nothing"].x = torch.empty(0, 3)
    empty["user", "has", "nothing"].edge_index = torch.empty(2, 0).long()
    assert fitted(empty).x.shape == fitted(data).x.shape
    assert not any("paid" in path for path in Summarizer.fitted(empty).column_paths)
    assert fitted(data.subgraph({"user": torch.empty(0).long()})).x.size(0) == 0
    alone = SummarizePaths("a")(HeteroData(a={"num_nodes": 3}))
    assert alone.x is None and alone.num_nodes == 3 and alone.num_edges == 0


def test_the_bound_on_columns_is_shared_by_the_nearest_paths_and_names_the_rest(monkeypatch):
    monkeypatch.setattr(planning, "_MAX_COLUMNS", 16)
    fitted = Summarizer.fitted(shop())
    assert len(fitted.column_paths) <= 16 and "query → user → item" in fitted.column_paths
    assert fitted.left_out and not set(fitted.left_out) & set(fitted.column_paths)


def test_columns_are_matched_by_name():
    data = papers(words=3)
    data["paper"].feature_names = ["a", "b", "c"]
    fitted = Summarizer.fitted(data)
    expected = fitted(data).x
    data["paper"].x, data["paper"].feature_names = data["paper"].x.flip(1), ["c", "b", "a"]
    assert torch.equal(fitted(data).x, expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.__delitem__("seller"), "lacks the node type 'seller'"),
        (lambda data: data.__delitem__(SOLD_BY), "lacks the relation .*sold_by"),
        (lambda data: data["item"].update({"feature_names": ["cost"]}), "lacks .*'price'"),
        (lambda data: data[BOUGHT].pop("edge_attr"), "bought.*'amount'"),
        (lambda data: data[PAID].pop("time"), "paid.*had a 'time'"),
        (lambda data: data["query"].pop("time"), "'query' had a 'time'"),
        (lambda data: data["seller"].update({"time": torch.zeros(5)}), "had no 'time'"),
        (lambda data: data[BOUGHT].edge_index[1, :1].fill_(-1), "bought.*node id -1"),
        (lambda data: data[PAID].update({"time": torch.zeros(3)}), r"must have shape \[48\]"),
        (lambda data: data["item"].x[0].fill_(torch.inf), "infinity"),
    ],
)
def test_what_is_missing_or_malformed_is_named(damage, message, fitted_on_shop):
    data = shop()
    damage(data)
    with pytest.raises(ValueError, match=message):
        fitted_on_shop(data)


@pytest.fixture(scope="module")
def fitted_on_shop():
    return Summarizer.fitted(shop())


def test_the_target_is_the_one_type_with_labels():
    data = shop()
    assert resolve_target(data) == "query" and resolve_target(data, "user") == "user"
    with pytest.raises(ValueError, match="must be one of"):
        resolve_target(data, "users")
    data["user"].y = torch.zeros(12)
    with pytest.raises(ValueError, match="all have 'y'"):
        resolve_target(data)
    with pytest.raises(ValueError, match="No node type"):
        resolve_target(HeteroData(a={"num_nodes": 3}))
    with pytest.raises(TypeError, match="HeteroData"):
        SummarizePaths()(Data())


def test_opposite_relations_of_one_name_get_names_of_their_own():
    data = papers(words=2)
    data["paper", "writes", "author"].edge_index = torch.tensor([[0, 0], [1, 2]])
    names = SummarizePaths()(data).feature_names
    assert len(set(names)) == len(names) and "log count of writes received" in names


def test_weights_alone_are_no_features():
    data = papers()
    data[WRITES].edge_weight = torch.arange(600.0)
    assert Summarizer.fitted(data).is_transductive
