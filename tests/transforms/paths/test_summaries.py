import math
import statistics

import pytest
import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

from pyg_dualgcn import SummarizePaths
from pyg_dualgcn.transforms.paths import Summarizer
from tests.transforms.paths.shop import (
    ASKS,
    BOUGHT,
    PAID,
    SOLD_BY,
    WRITTEN_BY,
    last,
    mean,
    present,
    seen,
    shop,
)


def check(out, expected):
    for name, values in expected.items():
        found = out.x[:, out.feature_names.index(name)]
        wanted = torch.tensor(values, dtype=torch.float32).nan_to_num()
        torch.testing.assert_close(found, wanted, atol=2e-3, rtol=1e-4, msg=name)


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_timed_summaries_equal_a_walk_by_brute_force():
    data = shop()
    summarizer = Summarizer.fitted(data, scale=False)
    amount, price = data[BOUGHT].edge_attr[:, 0], data["item"].x[:, 0]
    centre = float(next(e for e in summarizer.encodings if e.key == BOUGHT).centres)
    seller = data["seller"].x[data[SOLD_BY].edge_index[1], 0]
    rows = []
    for user, now in zip(
        data[ASKS].edge_index[1].tolist(), data["query"].time.tolist(), strict=True
    ):
        bought = seen(data, BOUGHT, user, now)
        amounts = present(amount[edge] for _, edge, _ in bought)
        oldest = bought[-5:][0][0] if bought else -math.inf
        payees = [end for *_, end in seen(data, PAID, user, now)]
        reviews = [seen(data, WRITTEN_BY, payee, now, False) for payee in payees]
        stars = [mean(data["review"].x[end, 0] for *_, end in last(each, 20)) for each in reviews]
        received = seen(data, PAID, user, now, forward=False)
        row = {
            "age": data["user"].x[user, 0],
            "log count of item": math.log1p(len(bought)),
            "mean amount of item": mean(amounts),
            "amount of the last of item": mean(amount[edge] for _, edge, _ in last(bought, 1)),
            "mean price of the last 5 item": mean(price[end] for *_, end in last(bought, 5)),
            "mean amount of the last 20 item": mean(
                amount[edge] for _, edge, _ in last(bought, 20)
            ),
            "log sum of amount of item": math.log1p(sum(amounts)),
            "spread of amount of item": statistics.pstdev(amounts or [0]),
            "least amount of item": min(amounts, default=0),
            "largest price of item": max(present(price[end] for *_, end in bought), default=0),
            "log age of the oldest of the last 5 item": 0
            if math.isinf(oldest)
            else math.log1p((now - oldest) / summarizer.plan.time_unit),
            "price of item, weighted by amount": mean(
                price[end] * (amount[edge] - centre).nan_to_num() for _, edge, end in bought
            ),
            "mean size of seller of item": mean(seller[end] for *_, end in bought),
            "mean value of paid received": mean(data[PAID].edge_attr[e, 0] for _, e, _ in received),
            "mean stars of the last 20 review of the last 5 paid sent": mean(
                stars[len(stars) - len(last(seen(data, PAID, user, now), 5)) :]
            ),
        }
        rows.append({f"{name} of user": float(value) for name, value in row.items()})
    check(summarizer(data), columns(rows))


def test_timeless_summaries_equal_a_walk_by_brute_force():
    data = shop(target="user", timed=False)
    age, rows = data["user"].x[:, 0], []
    buyers = [[end for *_, end in seen(data, BOUGHT, item, forward=False)] for item in range(30)]
    for user in range(12):
        items = [end for *_, end in seen(data, BOUGHT, user)]
        sent = present(data[PAID].edge_attr[edge, 0] for _, edge, _ in seen(data, PAID, user))
        row = {
            "mean age of user of item": mean(mean(age[buyers[item]]) for item in items),
            "mean log count of user of item": mean(math.log1p(len(buyers[i])) for i in items),
            "largest value of paid sent": max(sent, default=0),
        }
        rows.append(row)
    check(SummarizePaths()(data), columns(rows))


def with_another_future(data, now, generator):
    """Changes, removes, rewires, postpones and adds whatever is not earlier than ``now``."""
    data = data.clone()
    data["query"].y = 1 - data["query"].y
    for name in ("item", "review", "query"):
        late = data[name].time > now if name == "query" else data[name].time >= now
        data[name].time[late] += torch.randint(9, (int(late.sum()),), generator=generator)
        if "x" in data[name]:
            data[name].x[late] = 1e20
    data[WRITTEN_BY].edge_index[1, data["review"].time >= now] = 0
    for store in (data[BOUGHT], data[PAID]):
        late = store.time >= now
        kept = ~late | (torch.rand(len(late), generator=generator) < 0.5)
        store.edge_attr[late], store.edge_index[1, late] = -1e20, 1
        added = torch.randint(12, (2, 99), generator=generator)
        store.edge_index = torch.cat([store.edge_index[:, kept], added], 1)
        store.edge_attr = torch.cat([store.edge_attr[kept], torch.full((99, 1), 1e9)])
        store.time = torch.cat([store.time[kept], torch.full((99,), now)])
    return data


@pytest.mark.parametrize("seed", range(3))
def test_nothing_at_or_after_a_targets_time_changes_its_row(seed):
    data, generator = shop(seed), torch.Generator().manual_seed(seed)
    time = data["query"].time
    summarizer = Summarizer.fitted(data, train_mask=time < 25)
    before = summarizer(data)
    assert before.edge_index.numel() == 0 and not summarizer.is_transductive
    for now in time[:4].tolist():
        after = summarizer(with_another_future(data, now, generator))
        assert torch.equal(after.x[time <= now], before.x[time <= now])
        assert not torch.equal(after.x, before.x)
    changed = with_another_future(data, 25.0, generator)
    again = Summarizer.fitted(changed, train_mask=time < 25)
    assert again.describe() == summarizer.describe()
    assert torch.equal(again(changed).x[time <= 25], before.x[time <= 25])


def test_an_unlabelled_target_without_a_time_sees_everything():
    data = shop()
    data["query"].time[0], data["query"].y[0] = torch.nan, -1
    out = SummarizePaths()(data)
    count = len(seen(data, BOUGHT, int(data[ASKS].edge_index[1, 0])))
    column = out.feature_names.index("log count of item of user")
    assert float(out.x[0, column]) == pytest.approx(math.log1p(count))


def test_the_clocks_unit_and_origin_do_not_matter():
    data, other = shop(), shop()
    for store in other.stores:
        if "time" in store:
            store.time = store.time * 86400 + 1.7e9
    torch.testing.assert_close(SummarizePaths()(other).x, SummarizePaths()(data).x)


@pytest.mark.parametrize("prefix", ["rev_", "other_"])
def test_a_relation_stored_both_ways_counts_once(prefix):
    data = shop(target="user")
    both = data.clone()
    for relation in (BOUGHT, SOLD_BY):
        twin = both[relation[2], prefix + relation[1], relation[0]]
        twin.update(data[relation].to_dict() | {"edge_index": data[relation].edge_index.flip(0)})
    one, other = SummarizePaths()(data), SummarizePaths()(both)
    assert one.feature_names == other.feature_names and torch.equal(one.x, other.x)


def test_direction_is_kept_apart_unless_the_relation_is_symmetric():
    data = HeteroData(a={"x": torch.tensor([[2.0], [3], [7]])})
    data["a", "calls", "a"].edge_index = torch.tensor([[0, 1], [1, 2]])
    sides = {"mean x[0] of calls received": [0, 2, 3], "mean x[0] of calls sent": [3, 7, 0]}
    check(SummarizePaths("a")(data), {name[5:]: values for name, values in sides.items()})
    check(SummarizePaths("a")(ToUndirected()(data)), {"mean x[0] of a by calls": [3, 4.5, 3]})
