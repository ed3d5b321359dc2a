"""What a target with a time may see of a ``HeteroData``."""

import numpy as np
import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToSparseTensor, ToUndirected

from pyg_dualgcn import PPMITransform, SummarizePaths
from pyg_dualgcn.transforms.paths import Summarizer
from tests.transforms.paths.shop import BOUGHT, shop

BUYS, BOUGHT_BY = ("user", "buys", "item"), ("item", "bought_by", "user")
OF, FOR, BY = ("line", "of", "order"), ("line", "for", "product"), ("order", "by", "customer")


def purchases(size=40):
    """Each user buys one item before her time, and one after it."""
    generator, data = torch.Generator().manual_seed(0), HeteroData()
    data["user"].time = now = torch.randint(100, 400, (size,), generator=generator)
    data["user"].num_nodes = size
    data["user"].y, data["item"].x = torch.arange(size) % 2, torch.rand(9, 1, generator=generator)
    items = torch.randint(9, (2 * size,), generator=generator)
    data[BUYS].edge_index = torch.stack([torch.arange(size).repeat(2), items])
    data[BUYS].time = torch.cat([now - 5, now + 5])
    return data


def orders():
    """Three orders of one customer, who joined with the first. Their lines have no time."""
    data = HeteroData()
    data["order"].time, data["order"].y = torch.tensor([10.0, 20, 30]), torch.tensor([0, 1, 0])
    data["order"].num_nodes, data["order"].train_mask = 3, torch.ones(3, dtype=torch.bool)
    data["customer"].x, data["customer"].time = torch.tensor([[7.0]]), torch.tensor([10.0])
    data["line"].x, data["line"].feature_names = 2.0 ** torch.arange(1, 7)[:, None], ["price"]
    data["product"].num_nodes = 1
    data[OF].edge_index, data[OF].is_part = (
        torch.stack([torch.arange(6), torch.arange(6) // 2]),
        True,
    )
    data[FOR].edge_index = torch.stack([torch.arange(6), torch.zeros(6).long()])
    data[BY].edge_index = torch.tensor([[0, 1, 2], [0, 0, 0]])
    return data


def columns(data):
    out = SummarizePaths()(data)
    return dict(zip(out.feature_names, out.x.t().tolist(), strict=True))


def mirrored(data):
    data[BOUGHT_BY].edge_index = data[BUYS].edge_index.flip(0)
    return data


def with_edge_time(data):
    data[BUYS].edge_time = data[BUYS].pop("time")
    return data


def with_numpy_dates(data):
    for store in (data["user"], data[BUYS]):
        store.time = store.time.numpy().astype("datetime64[s]")
    return data


@pytest.mark.parametrize(
    "form", [mirrored, with_edge_time, with_numpy_dates, ToUndirected(), PPMITransform()]
)
def test_no_form_of_a_graph_shows_later_edges(form):
    assert columns(form(purchases())) == columns(purchases())


def test_a_target_sees_its_parts_what_it_refers_to_and_what_is_earlier():
    found = columns(orders())
    assert found["mean price of line"] == [3, 12, 48]
    assert found["x[0] of customer"] == [7, 7, 7]
    assert found["time since own time of customer"] == [0, 10, 20]
    assert found["total price of line of order of customer"] == [0, 6, 30]
    # Lines take their order's time, so a product shows no later ones.
    assert found["mean price of the last 20 line of product of line"] == [0, 3, 7.5]


def test_a_later_node_is_hidden_even_from_one_that_refers_to_it():
    data = orders()
    data["customer"].time += 5
    assert columns(data)["x[0] of customer"] == [0, 7, 7]
    data["order"].latest_time = data["order"].time + 9  # The orders are dated to the day.
    assert columns(data)["x[0] of customer"] == [7, 7, 7]


def test_blank_times_and_unfinished_days_are_hidden():
    data, name = purchases(), "log count of item"
    assert min(columns(data)[name]) > 0
    data[BUYS].time = data[BUYS].time.double().index_fill(0, torch.tensor([0]), torch.nan)
    data[BUYS].latest_time = data[BUYS].time + (torch.arange(80) == 1) * 5
    assert np.flatnonzero(columns(data)[name]).tolist() == list(range(2, 40))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_edges_and_relations_means_nothing(seed):
    data, other, generator = shop(seed), HeteroData(), torch.Generator().manual_seed(seed)
    for key, store in [*data.node_items(), *data.edge_items()][::-1]:
        other[key].update(store.to_dict())
        if not isinstance(key, str):
            order = torch.randperm(store.num_edges, generator=generator)
            other[key].edge_index = store.edge_index[:, order]
            other[key].update(
                {name: store[name][order] for name in {"time", "edge_attr"} & {*store}}
            )
    one, another = (SummarizePaths(scale=True)(each) for each in (data, other))
    assert one.feature_names == another.feature_names
    torch.testing.assert_close(one.x, another.x)


def untimed_targets(data):
    del data["user"].time
    return lambda: data["user"].update({"time": torch.full([40], torch.inf)})


def other_clock(data):
    data["user"].time *= 86400
    return lambda: data[BUYS].time.mul_(86400)


def other_name(data):
    data[BUYS].timestamp = data[BUYS].pop("time")
    return lambda: data[BUYS].update({"time": data[BUYS].timestamp})


def blank_label(data):
    data["user"].time = data["user"].time.double().index_fill(0, torch.tensor([3]), torch.nan)
    return lambda: data["user"].y[3].fill_(-1)


def untimed_subset(data):
    data[BOUGHT_BY].edge_index = data[BUYS].edge_index.flip(0)[:, 30:]
    return lambda: data[BOUGHT_BY].update({"time": data[BUYS].time[30:]})


def undated_children(data):
    data["survey"].x = torch.rand(40, 1)
    data["survey", "of", "user"].edge_index = torch.arange(40).repeat(2, 1)
    return lambda: data["survey", "of", "user"].update({"is_part": True})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (untimed_targets, r"'user' has none.*torch.full\(\[40\], torch.inf\)"),
        (other_clock, "buys.*'user'.*different units"),
        (other_name, "timestamp is not read"),
        (blank_label, "1 labelled nodes of 'user' have a blank time"),
        (untimed_subset, "bought_by.*repeats edges of.*buys"),
        (undated_children, "'survey' has no time.*is_part = True"),
    ],
)
def test_a_doubtful_time_stops_until_the_remedy_is_followed(mistake, message):
    data = purchases()
    remedy = mistake(data)
    with pytest.raises(ValueError, match=message):
        Summarizer.fitted(data)
    remedy()
    assert columns(data)


def test_another_unit_than_in_training_stops():
    data = shop()
    fitted = Summarizer.fitted(data)
    data[BOUGHT].time *= 1000
    with pytest.raises(ValueError, match=r"bought.*another unit"):
        fitted(data)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_weights_in_adj_t_and_a_reverse_relations_own_edges_are_read():
    data = HeteroData(a={"num_nodes": 2, "y": torch.tensor([0, 1])}, b={"x": torch.eye(3)[:, :1]})
    data["a", "to", "b"].edge_index = torch.tensor([[0, 0, 1], [0, 1, 2]])
    data["a", "to", "b"].edge_weight = torch.tensor([1.0, 3, 5])
    data["b", "rev_to", "a"].edge_index = torch.tensor([[0, 1], [1, 1]])
    found = columns(data)
    assert found["mean edge_weight of b by to"] == [2, 5]
    assert found["mean x[0] of b by rev_to"] == [0, 0.5]
    assert columns(ToSparseTensor()(data)) == found


def test_a_type_without_a_size_is_named():
    data = purchases()
    del data["item"].x
    with pytest.raises(ValueError, match=r"data\['item'\].num_nodes"):
        Summarizer.fitted(data)
