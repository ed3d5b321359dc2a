"""Generated graphs with power-law degrees and planted classes."""

import numpy as np
import torch
from torch_geometric.data import Data


def power_law(nodes: int, edges: int, features: int = 0, classes: int = 10, seed: int = 0) -> Data:
    """``edges`` distinct undirected edges, stored in both directions.

    Expected degrees follow a power law of exponent 2.5. An edge's target is drawn from its
    source's class with probability 0.6, and otherwise from all nodes.
    """
    random = np.random.default_rng(seed)
    order, keys = random.permutation(nodes), np.empty(0, np.int64)
    while len(keys) < edges:
        count = int(1.1 * (edges - len(keys))) + 100
        source, target = (nodes * random.random((2, count)) ** 3).astype(np.int64)
        alike = target + (source - target) % classes
        target = np.where((random.random(count) < 0.6) & (alike < nodes), alike, target)
        source, target = order[source[source != target]], order[target[source != target]]
        keys = np.concatenate(
            [keys, np.minimum(source, target) * nodes + np.maximum(source, target)]
        )
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
    low, high = np.divmod(random.permutation(keys)[:edges], nodes)
    data = Data(edge_index=torch.from_numpy(np.block([[low, high], [high, low]])), num_nodes=nodes)

    data.y = torch.from_numpy(order.argsort() % classes)
    if features:
        generator = torch.Generator().manual_seed(seed)
        centres = 0.15 * torch.randn(classes, features, generator=generator)
        data.x = torch.randn(nodes, features, generator=generator).add_(centres[data.y])
    draw = torch.from_numpy(random.random(nodes))
    data.train_mask, data.val_mask, data.test_mask = (
        draw < 0.01,
        (draw >= 0.01) & (draw < 0.02),
        draw >= 0.02,
    )
    return data


def star(edges: int) -> Data:
    leaves = torch.arange(1, edges + 1)
    return Data(edge_index=torch.stack([torch.zeros_like(leaves), leaves]), num_nodes=edges + 1)
