"""Small trained models of every kind, and a graph split into stored and new nodes."""

import functools
import warnings

import torch
from torch_geometric.data import Data

from pyg_dualgcn import Recipe, fit
from tests.graphs import planted, random_edges, with_targets, without

SMALL = {"hidden_channels": 8, "epochs": 6, "second_graph": None}
PLAIN = Recipe(**SMALL, residual=False, hops=None)
AVERAGED = Recipe(**SMALL, residual=False, hops=(3, 1))
RESIDUAL = Recipe(**SMALL, residual=True, edge_summaries=False)


def with_columns():
    data = with_targets("regression", 90)
    data.edge_index, weight = random_edges(90, 500)
    generator = torch.Generator().manual_seed(0)
    data.edge_weight = 7 * weight
    data.edge_attr = torch.randn(len(weight), 2, generator=generator)
    data.edge_attr[::7, 0] = torch.nan
    return data


def wide():
    data = planted(features=300, sparse=True)
    data.x[:, 0] = torch.arange(90.0).square()
    data.x = data.x.to_sparse_csr()
    return data


KINDS = {
    "plain": lambda: (planted(), PLAIN, {}),
    "averaged, wide": lambda: (wide(), AVERAGED, {}),
    "directed": lambda: (with_columns(), Recipe(**SMALL, residual=False, undirected=False), {}),
    "residual": lambda: (with_targets("multilabel", 90), RESIDUAL, {}),
    "edge columns": lambda: (
        with_columns(),
        Recipe(**SMALL, residual=True, edge_summaries=True),
        {"use_edge_attr": True},
    ),
    "one-hot": lambda: (
        without(planted(), "x"),
        Recipe(**SMALL, residual=False, embedding=None),
        {},
    ),
    "embedding": lambda: (without(planted(), "x"), Recipe(**SMALL, embedding=3), {}),
}


@functools.cache
def trained(kind):
    data, recipe, options = KINDS[kind]()
    with warnings.catch_warnings(action="ignore"):
        return data, fit(data, recipe, **options).model


def grown(data, x, index, weight=None, edge_attr=None):
    whole = Data(
        x=torch.cat([data.x.to_dense(), x.to_dense()]),
        edge_index=torch.cat([data.edge_index, index], 1),
    )
    if weight is not None:
        whole.edge_weight = torch.cat([data.edge_weight, weight])
    if edge_attr is not None:
        whole.edge_attr = torch.cat([data.edge_attr, edge_attr])
    return whole


def both_ways(pairs):
    index = torch.tensor(pairs).t()
    return torch.cat([index, index.flip(0)], 1)
