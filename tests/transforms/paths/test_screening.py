"""The columns that an analyst would write, and those that the training labels let in."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import HeteroData

from pyg_dualgcn.transforms.paths import Summarizer
from tests.transforms.paths.test_times import BY, OF, columns, orders

BUYS = ("user", "buys", "item")


def choices(size=1200, items=300):
    """Users keep to the items of one of two kinds, which only who chose them tells apart."""
    torch.manual_seed(0)
    data, kind, users = HeteroData(), torch.arange(size) % 2, torch.arange(size).repeat(12)
    data["user"].x, data["user"].time = torch.randn(size, 1), 100 + torch.arange(size) // 12
    data["item"].x, data["item"].node_ids = torch.randn(items, 200), list(map(str, range(items)))
    chosen = 2 * torch.randint(items // 2, users.shape) + kind[users]
    data[BUYS].edge_index, data[BUYS].time = (
        torch.stack([users, chosen]),
        100 * torch.rand(len(users)),
    )
    data["user"].y = kind
    return data


def screened(data, target="user"):
    y = data[target].y
    return Summarizer.fitted(data, target, torch.arange(len(y)) < 0.7 * len(y), labels=y)


def best_correlation(summarizer, data):
    x, y = summarizer(data).x, data[summarizer.target].y
    return torch.column_stack([y, x])[-300:].t().corrcoef()[0, 1:].nan_to_num().abs().max()


def test_totals_over_windows_of_the_horizon():
    data = orders()
    data["order"].horizon = 10
    found = columns(data)
    assert found["total price of line of order in the last 10.2 of customer"] == [0, 6, 24]
    assert found["count of order in the last 20.4 of customer"] == [0, 1, 2]
    assert found["largest total price of line of order of customer"] == [0, 6, 24]


def test_dates_become_ages_and_differences():
    data = orders()
    data["order"].dates, data["order"].date_names = torch.tensor([[12.0], [25], [31]]), ["due"]
    data["customer"].dates = torch.tensor([[-20.0, 4]])
    data["customer"].date_names = ["born", "moved"]
    found = columns(data)
    assert found["time since born of customer"] == [30, 40, 50]
    assert found["time since due"] == [-2, -5, -1]
    assert found["time from born to moved of customer"] == [24, 24, 24]
    assert found["time from moved of customer to due"] == [8, 21, 27]


def test_a_number_is_set_against_its_earlier_peers():
    data = orders()
    data["order"].x, data["order"].feature_names = torch.tensor([[2.0], [6], [4]]), ["size"]
    del data[OF]
    found = columns(data)[f"size relative to peers in order of {BY[2]}"]
    assert found == [0, (6 - 2) / (6 + 2), 0]


def test_which_things_were_chosen_is_kept_if_it_helps_and_serves_new_ones():
    data = choices()
    summarizer = screened(data)
    names = summarizer.plan.feature_names
    assert sum("PPMI" in name for name in names) == 32 and best_correlation(summarizer, data) > 0.9
    copy = Summarizer.from_description(json.loads(json.dumps(summarizer.describe())))
    copy.load_state_dict(summarizer.state_dict())
    expected = summarizer(data).x
    data["item"].x = torch.cat([torch.zeros(1, 200), data["item"].x])
    data["item"].node_ids.insert(0, "new")
    data[BUYS].edge_index[1] += 1
    torch.testing.assert_close(copy(data).x, expected, atol=1e-4, rtol=0)


def test_text_and_far_paths_that_do_not_help_are_left_out_and_held_out_labels_unread():
    data = choices()
    data["user"].y = torch.randint(2, (1200,))
    summarizer = screened(data)
    assert not any("component" in name for name in summarizer.plan.feature_names)
    assert "user → item → user" in summarizer.left_out
    data["user"].y[840:] = torch.arange(360) % 2
    assert screened(data).describe() == summarizer.describe()


@pytest.mark.parametrize("timed", [True, False])
def test_the_telling_table_keeps_its_place_among_many(timed, monkeypatch):
    monkeypatch.setattr("pyg_dualgcn.transforms.paths.planning._MAX_COLUMNS", 64)
    torch.manual_seed(0)
    data, y = HeteroData(), torch.randint(2, (600,))
    data["user"].y, data["user"].num_nodes = y, 600
    for number in range(6):
        users, store = torch.randint(600, (2400 - number,)), data[f"log{number}"]
        store.x = torch.randn(len(users), 12)
        data[f"log{number}", "of", "user"].edge_index = torch.stack(
            [torch.arange(len(users)), users]
        )
        if timed:
            store.time, data["user"].time = 600 * torch.rand(len(users)), 600 + torch.arange(600)
    store.x[:, -1] += 3 * y[users]
    summarizer = screened(data)
    assert len(summarizer.column_paths) <= 64 and best_correlation(summarizer, data) > 0.8


def test_a_rare_category_that_decides_is_kept():
    torch.manual_seed(0)
    data, y = HeteroData(), (torch.rand(1000) < 0.06).long()
    users = torch.cat([torch.randint(1000, (30_000,)), y.nonzero()[:, 0]])
    codes = F.pad(torch.randint(300, (30_000,)), (0, int(y.sum())), value=300)
    data["user"].y, data["user"].num_nodes = y, 1000
    data["event"].x = F.one_hot(codes).float().to_sparse()
    data["event", "of", "user"].edge_index = torch.stack([torch.arange(len(users)), users])
    assert "mean x[300] of event" in screened(data).plan.feature_names
