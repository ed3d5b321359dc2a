"""A small shop with every kind of store, and a walk through it by brute force."""

import math

import torch
from torch_geometric.data import HeteroData

BOUGHT, PAID = ("user", "bought", "item"), ("user", "paid", "user")
ASKS, SOLD_BY = ("query", "about", "user"), ("item", "sold_by", "seller")
WRITTEN_BY = ("review", "by", "user")


def shop(seed=0, users=12, target="query", timed=True):
    """Times are whole numbers, so many tie. A few values and times are missing."""
    generator = torch.Generator().manual_seed(seed)

    def draw(high, count):
        return torch.randint(high, (count,), generator=generator)

    def numbers(*shape, missing=0.1):
        values = torch.randn(*shape, generator=generator) * 3 + 10
        return values.masked_fill(torch.rand(*shape, generator=generator) < missing, torch.nan)

    def times(count):
        return draw(50, count).double().masked_fill(draw(20, count) == 0, torch.nan)

    data = HeteroData()
    data["query"].num_nodes = 5 * users
    data["user"].x, data["user"].feature_names = numbers(users, 1), ["age"]
    data["item"].x, data["item"].feature_names = numbers(30, 1), ["price"]
    data["review"].x, data["review"].feature_names = numbers(8 * users, 1), ["stars"]
    data["seller"].x, data["seller"].feature_names = numbers(5, 1, missing=0), ["size"]
    data[ASKS].edge_index = torch.stack([torch.arange(5 * users), draw(users, 5 * users)])
    data[WRITTEN_BY].edge_index = torch.stack([torch.arange(8 * users), draw(users, 8 * users)])
    data[SOLD_BY].edge_index = torch.stack([torch.arange(30), draw(5, 30)])
    for relation, count, ends, name in ((BOUGHT, 40, 30, "amount"), (PAID, 4, users, "value")):
        count *= users
        data[relation].edge_index = torch.stack([draw(users - 1, count), draw(ends, count)])
        data[relation].edge_attr, data[relation].edge_attr_names = numbers(count, 1), [name]
        if timed:
            data[relation].time = times(count)
    if timed:
        data["query"].time = draw(50, 5 * users).double()
        data["review"].time, data["item"].time = times(8 * users), times(30) / 3
    if timed and target != "query":
        data[target].time = torch.full([data[target].num_nodes], torch.inf)
    data[target].y = draw(2, data[target].num_nodes)
    return data


def seen(data, relation, node, before=math.inf, forward=True):
    """The edges from a node that are visible at a time, as (time, edge, end), oldest first."""
    end_type, found = relation[2 if forward else 0], []
    for edge, pair in enumerate(data[relation].edge_index.t().tolist()):
        start, end = pair if forward else pair[::-1]
        if start == node:
            stores = ((data[relation], edge), (data[end_type], end))
            times = [float(store.time[row]) for store, row in stores if "time" in store]
            if times and math.isnan(times[0]):  # A dated edge vouches for a blank node.
                continue
            time = max([-math.inf, *(each for each in times if not math.isnan(each))])
            if time < before:
                found.append((time, edge, end))
    return sorted(found)


def last(events, count):
    """With all that tie with the oldest of them."""
    return [each for each in events if each[0] >= events[-count:][0][0]]


def present(values):
    return [float(value) for value in values if not math.isnan(value)]


def mean(values):
    values = present(values)
    return sum(values) / len(values) if values else math.nan
