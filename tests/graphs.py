"""Small graphs, and the papers' formulas on dense matrices."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, to_undirected

ROOT = Path(__file__).parents[1]
PATH = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])


def random_edges(nodes, edges, seed=0):
    """Directed and weighted, with some loops and no duplicates."""
    generator = torch.Generator().manual_seed(seed)
    index = torch.randint(nodes, (2, edges), generator=generator)
    index[1, : edges // 8] = index[0, : edges // 8]
    return coalesce(index, torch.rand(edges, generator=generator) + 0.5, nodes)


def misleading(nodes=300):
    """Words that tell the classes, and random edges."""
    data, generator = planted(nodes), torch.Generator().manual_seed(0)
    chance = 0.02 + 0.12 * (torch.arange(150) % 3 == data.y[:, None])
    data.x = (torch.rand(nodes, 150, generator=generator) < chance).float()
    data.edge_index = to_undirected(torch.randint(nodes, (2, 2 * nodes), generator=generator))
    return data


def planted(nodes=90, classes=3, features=12, seed=0, sparse=False):
    """Classes that both the edges and the features hint at, with masks."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.arange(nodes) % classes
    pairs = torch.randint(nodes, (2, 3 * classes * nodes), generator=generator)
    chance = torch.where(y[pairs[0]] == y[pairs[1]], 1, 0.08)
    pairs = pairs[
        :, (torch.rand(len(chance), generator=generator) < chance) & (pairs[0] != pairs[1])
    ]
    hint = torch.arange(features) % classes == y[:, None]
    x = torch.rand(nodes, features, generator=generator)
    x = (x < 0.02 + 0.04 * hint).float() if sparse else x + 0.25 * hint
    third = torch.arange(nodes) * 3 // nodes
    masks = {f"{name}_mask": third == i for i, name in enumerate(["train", "val", "test"])}
    return Data(x=x, edge_index=to_undirected(pairs, num_nodes=nodes), y=y, **masks)


def dense(index, weight, nodes):
    """Rows are targets."""
    weight = torch.ones(index.size(1)) if weight is None else weight
    return weight.new_zeros(nodes, nodes).index_put((index[1], index[0]), weight, accumulate=True)


def normalized(matrix, loop=0.0):
    matrix = matrix + torch.diag((matrix.diag() == 0) * loop)
    degree = matrix.sum(1)
    scale = torch.where(degree > 0, degree**-0.5, 0)
    return scale[:, None] * matrix * scale


def operators(data):
    size = data.num_nodes
    local = normalized(dense(data.edge_index, data.edge_weight, size), loop=1.0)
    return local, normalized(dense(data.ppmi_edge_index, data.ppmi_edge_weight, size))


def hop_mean(matrix, hops):
    return sum(matrix.matrix_power(k) for k in range(hops + 1)) / (hops + 1)


def dense_outputs(model, data):
    outputs = []
    for branch, matrix in enumerate(operators(data)):
        h = data.x
        for layer, conv in enumerate(model.convs):
            h = (h.relu() if layer else h) @ conv.lin.weight.t()
            if model.hops is None:
                h = matrix @ h
            elif layer == 0:
                h = hop_mean(matrix, model.hops[branch]) @ h
            h = h + conv.bias
        outputs.append(h)
    return outputs


def with_biases(module):
    """Biases start at zero, which would hide a misplaced one."""
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.3)
    return module


def close(actual, expected, tolerance=1e-4):
    """A tolerance of 0 is for copies, and for one computation run twice: two routes to a number
    round differently on some processors."""
    if isinstance(actual, tuple | list):
        actual, expected = list(actual), list(expected)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def python(*arguments, check=True, **variables):
    """Run a fresh interpreter that can import the package and the tests."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), **variables}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def with_targets(task, nodes=300, seed=0):
    """A planted graph whose classes decide targets of any kind. A tenth of those are unknown."""
    data, generator = planted(nodes, seed=seed), torch.Generator().manual_seed(seed)
    if task == "multilabel":
        data.y = torch.stack([data.y == 0, data.y < 2, data.y == 2, data.y != 1], 1).float()
    elif task == "regression":
        noise = 0.1 * torch.randn(nodes, 2, generator=generator)
        data.y = (data.y[:, None] + noise) * torch.tensor([1000, -0.001]) + torch.tensor([5e4, 0])
    unknown = torch.rand(data.y.shape, generator=generator) < 0.1
    data.y = data.y.masked_fill(unknown, -1 if task == "classification" else torch.nan)
    return data


def without(data, *names):
    data = copy.copy(data)
    data.num_nodes = data.num_nodes
    for name in names:
        del data[name]
    return data
