"""A small graph as two tables, from which the tests make other forms."""

import numpy as np
import pandas as pd

SIZE = 120
_random = np.random.default_rng(0)
EDGES = pd.DataFrame(_random.integers(SIZE, size=(400, 2)), columns=["source", "target"])
NODES = pd.DataFrame(
    {
        "id": range(SIZE),
        "size": _random.normal(size=SIZE).round(2),
        "topic": np.array(["art", "law", "sport"])[np.arange(SIZE) % 3],
    }
)
LINKS = {(str(a), str(b)): 1 for pair in EDGES.to_numpy() for a, b in (pair, pair[::-1])}


def links(data):
    ids = data.node_ids
    weights = [1] * data.num_edges if data.edge_weight is None else data.edge_weight.tolist()
    pairs = zip(data.edge_index.t().tolist(), weights, strict=True)
    return {(ids[a], ids[b]): weight for (a, b), weight in pairs}


def text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def with_column(name, cells):
    """The nodes, with a column before the label."""
    nodes = NODES.copy()
    nodes.insert(2, name, cells)
    return nodes


def assert_sample(data, prefix=""):
    assert links(data) == {(prefix + a, prefix + b): 1 for a, b in LINKS}
    order = [data.node_ids.index(f"{prefix}{number}") for number in range(SIZE)]
    assert data.num_nodes == SIZE
    assert [data.class_names[label] for label in data.y[order]] == NODES["topic"].tolist()
    assert np.allclose(data.x[order].numpy(), NODES[["size"]].to_numpy(float))
