"""The public graphs, and the splits that the accuracy benchmarks use."""

import copy
import functools

import numpy as np
import torch
from torch_geometric import datasets
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_dualgcn import read_graph
from pyg_dualgcn.io.datasets import data_folder

PLANETOID = ("Cora", "CiteSeer", "PubMed")
UNSPLIT = ("Cora_ML", "Photo", "CS", "BlogCatalog")
AWKWARD = ("Texas", "PolBlogs", "LastFM")

_SOURCES = {
    **dict.fromkeys(PLANETOID, "Planetoid"),
    "Cora_ML": "CitationFull",
    "Photo": "Amazon",
    "CS": "Coauthor",
    "BlogCatalog": "AttributedGraphDataset",
    "Texas": "WebKB",
    "Tolokers": "HeterophilousGraphDataset",
    "Minesweeper": "HeterophilousGraphDataset",
}
_TABLES = {
    "LastFM": ("lastfm_asia", "edges.csv", "target.csv", {}),
    "Twitch": (
        "twitch_engb",
        "ENGB_edges.csv",
        "ENGB_target.csv",
        {"id_column": "new_id", "label_column": "partner", "ignore_columns": "id"},
    ),
    "Cora abstracts": ("cora_text", "edges.csv", "nodes.csv.gz", {"column_types": "auto"}),
    "US counties": ("us_county", "edges.csv", "nodes.csv", {"label_column": "margin"}),
}
_ARRAYS = {
    "Squirrel": "squirrel_filtered",
    "Reddit": "reddit_fraud",
    "HumLoc": "humloc",
    "BlogCatalog groups": "blogcatalog_groups",
    "Wikipedia": "wikipedia_pos",
}


def location(name: str) -> tuple[str, ...]:
    """Where a graph lies in the data folder."""
    if name in _TABLES:
        return "files", _TABLES[name][0]
    if name == "DBLP":
        return "large", "com_dblp.npz"
    if name in _ARRAYS:
        return "arrays", f"{_ARRAYS[name]}.npz"
    return (_SOURCES.get(name, name),)


@functools.lru_cache(maxsize=12)
def load(name: str) -> Data:
    path = data_folder().joinpath(*location(name))
    if name in _TABLES:
        _, edges, nodes, options = _TABLES[name]
        return read_graph(path / edges, path / nodes, **options)
    if path.suffix == ".npz":
        arrays = {key: torch.from_numpy(array) for key, array in np.load(path).items()}
        edge_index = to_undirected(arrays.pop("edges").long())
        return Data(edge_index=edge_index, num_nodes=len(arrays["y"]), **arrays)
    if name in _SOURCES:
        return getattr(datasets, _SOURCES[name])(str(path), name)[0]
    return getattr(datasets, name)(str(path))[0]


def with_masks(
    data: Data, train: torch.Tensor, val: torch.Tensor | None, test: torch.Tensor
) -> Data:
    data = copy.copy(data)
    data.train_mask, data.val_mask, data.test_mask = train, val, test
    return data


def reserved_nodes(data: Data) -> torch.Tensor:
    """The test nodes of every random split, so that no split trains or validates on one."""
    if "test_mask" in data:
        return data.test_mask
    return torch.rand(data.num_nodes, generator=torch.Generator().manual_seed(2018)) < 0.4


def per_class(data: Data, num_train: int, num_val: int, seed: int) -> Data:
    """That many random nodes of each class train and validate."""
    generator, test = torch.Generator().manual_seed(seed), reserved_nodes(data)
    position = torch.full_like(data.y, data.num_nodes)
    for label in data.y.unique():
        members = ((data.y == label) & ~test).nonzero()[:, 0]
        position[members] = torch.randperm(len(members), generator=generator)
    train, drawn = position < num_train, position < num_train + num_val
    return with_masks(data, train, drawn & ~train if num_val else None, test)


def random_split(data: Data, train: float, val: float, test: float, seed: int) -> Data:
    """Those shares of the nodes train, validate and test."""
    order = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    place = order / data.num_nodes
    is_val = (place >= train) & (place < train + val)
    return with_masks(data, place < train, is_val, place >= max(1 - test, train + val))


def standard_split(name: str, seed: int) -> Data:
    data = load(name)
    if name == "LastFM":  # Every tenth node is labelled, and a quarter of those validate.
        nodes = torch.arange(data.num_nodes)
        labelled = nodes % 10 == seed % 10
        val = labelled & (nodes // 10 % 4 == 0)
        return with_masks(data, labelled & ~val, val, ~labelled & reserved_nodes(data))
    if "train_mask" not in data:
        return per_class(data, 20, 30, seed)
    if data.train_mask.dim() == 2:
        masks = (data.train_mask, data.val_mask, data.test_mask)
        return with_masks(data, *(mask[:, seed % 10] for mask in masks))
    return data


def rewire(data: Data, share: float, seed: int) -> Data:
    """Replace a share of the undirected edges with random ones."""
    generator = torch.Generator().manual_seed(seed)
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    kept = edges[:, torch.rand(edges.size(1), generator=generator) >= share]
    count = edges.size(1) - kept.size(1)
    added = torch.randint(data.num_nodes, (2, count), generator=generator)
    data = copy.copy(data)
    data.edge_index = to_undirected(torch.cat([kept, added], dim=1), num_nodes=data.num_nodes)
    return data
