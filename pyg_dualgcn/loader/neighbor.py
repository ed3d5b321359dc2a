"""The data loader."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Data

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.arguments import check_float, check_hops, check_int
from pyg_dualgcn._backend.kernels.csr import CSR
from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn._backend.ops.edges import adjacency_of, check_data, check_no_stray_weights
from pyg_dualgcn._backend.ops.features import as_csr, check_features, checked_entries, one_hot
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.loader.sampler import local_graph, neighbor_sample, ppmi_graph, walk_sample
from pyg_dualgcn.tasks.splits import check_mask
from pyg_dualgcn.transforms.ppmi.attributes import ATTRIBUTES

_REPLACED = {"x", "edge_index", "edge_weight", "adj_t", "num_nodes", *ATTRIBUTES}


class DualNeighborLoader(DataLoader[int]):
    """Mini-batches sampled over both the graph and its PPMI graph, for :class:`DualGCN`.

    As in PyG's ``NeighborLoader``, the first ``batch.batch_size`` nodes are the seeds,
    ``batch.n_id`` holds every node's id in ``data``, and ``batch.input_id`` the seeds' positions
    in ``input_nodes``. Node attributes are carried over; edge attributes are not. Edge weights
    come normalised on the full graph and rescaled for the fan-out, so each aggregation is
    unbiased. Call the model as ``model(batch)``, which knows not to normalise them again.

    Args:
        data: A graph on the CPU. Its PPMI graph is that of :func:`ppmi_of`.
        num_neighbors: How many neighbours to sample at each hop, in each graph. ``-1`` takes
            all. A node's own loop is always kept.
        input_nodes: The seeds, as a mask or as ids. By default, all nodes.
        hops: The ``hops`` of a model that averages them. Each seed then gets
            ``num_neighbors[0]`` random walks in each graph, and so a number of neighbours that
            grows with the hops and not with their power.
        undirected: The model's setting of that name.
        loop_weight: The same.
        transform: Applied to each batch.
        **kwargs: Arguments of :class:`torch.utils.data.DataLoader`, such as ``batch_size``,
            ``shuffle`` and ``num_workers``.
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: Sequence[int] = (10, 10),
        input_nodes: Tensor | Sequence[int] | None = None,
        *,
        hops: tuple[int, int] | None = None,
        undirected: bool = False,
        loop_weight: float = 1.0,
        transform: Callable[[Data], Data] | None = None,
        **kwargs: Any,
    ) -> None:
        # Lightning rebuilds a loader from these attributes, and passes the last two back.
        self.data, self.num_neighbors, self.input_nodes = data, num_neighbors, input_nodes
        self.hops, self.undirected, self.transform = hops, undirected, transform
        self.loop_weight = check_float("loop_weight", loop_weight, positive=True)
        kwargs.pop("dataset", None)
        kwargs.pop("collate_fn", None)
        collate = _Collate(self)
        positions: Any = range(len(collate.seeds))
        super().__init__(positions, collate_fn=collate, **kwargs)

    def __iter__(self) -> Any:
        if isinstance(self.collate_fn, _Collate):
            self.collate_fn.read(self.data)
        return super().__iter__()


class _Collate:
    """Worker processes are sent this, so it keeps neither the loader nor its data."""

    def __init__(self, loader: DualNeighborLoader) -> None:
        data, fanouts, self.hops = loader.data, loader.num_neighbors, check_hops(loader.hops)
        check_data(data)
        check_no_stray_weights(data)
        if not isinstance(fanouts, Sequence) or not fanouts:
            raise TypeError(f"'num_neighbors' must be a list such as [10, 10] (got {fanouts!r})")
        lowest = -1 if self.hops is None else 1
        self.fanouts = [check_int("num_neighbors", fanout, lowest) for fanout in fanouts]
        self.undirected, self.loop_weight = loader.undirected, loader.loop_weight
        self.transform = loader.transform
        self.read(data)
        self.seeds = _seed_ids(loader.input_nodes, data.num_nodes)

    def read(self, data: Data) -> None:
        """Take the data as it is now. What has not changed is not prepared again."""
        cache = TensorCache()
        self.graphs = (
            local_graph(data, self.undirected, self.loop_weight, cache),
            ppmi_graph(data, cache),
        )
        self.degree = Graph(*adjacency_of(data), cache).degree(data.num_nodes)
        if data.x is None:
            x = one_hot(data.num_nodes, torch.device("cpu"), torch.float32)
        else:
            x = check_features(data.x)
        self.x: Tensor | CSR = x
        if x.layout != torch.strided:
            self.x = cache.get("rows", [x], lambda: as_csr(checked_entries(x)))
        self.dtype = x.dtype
        others = {name: value for name, value in data.to_dict().items() if name not in _REPLACED}
        self.by_node = {name: others[name] for name in others if data.is_node_attr(name)}
        self.constant = {
            name: value
            for name, value in others.items()
            if name not in self.by_node and not data.is_edge_attr(name)
        }

    def __call__(self, positions: list[int]) -> Data:
        seeds = self.seeds[positions]
        if self.hops is None:
            nodes, graphs = neighbor_sample(self.graphs, seeds, self.fanouts)
        else:
            nodes, graphs = walk_sample(self.graphs, seeds, self.hops, self.fanouts[0])
        n_id = torch.from_numpy(nodes.copy())
        selected = {name: _select(value, n_id) for name, value in self.by_node.items()}
        batch = Data.from_dict({**self.constant, "n_id": n_id, **selected})
        batch.x = self._features(n_id)
        batch.edge_index, batch.edge_weight = _edge_list(graphs[0])
        batch.ppmi_edge_index, batch.ppmi_edge_weight = _edge_list(graphs[1])
        batch.num_nodes, batch.batch_size = len(nodes), len(seeds)
        batch.input_id = torch.tensor(positions)
        batch.sampled_hops, batch.undirected = len(self.fanouts), self.undirected
        batch.loop_weight, batch.sampled_ids = self.loop_weight, n_id
        batch.full_degree = self.degree.index_select(0, n_id)
        if self.hops is not None:
            batch.averaged_hops = self.hops
        return batch if self.transform is None else self.transform(batch)

    def _features(self, n_id: Tensor) -> Tensor:
        if isinstance(self.x, Tensor):
            return self.x.index_select(0, n_id)
        rows = self.x.select_rows(n_id.numpy())
        indices = torch.from_numpy(rows.coordinates())
        values, shape = torch.from_numpy(rows.values).to(self.dtype), (len(n_id), rows.num_cols)
        # COO is the sparse layout that worker processes can send.
        return torch.sparse_coo_tensor(indices, values, shape, check_invariants=False)


def _seed_ids(input_nodes: Tensor | Sequence[int] | None, num_nodes: int) -> Array:
    if input_nodes is None:
        return np.arange(num_nodes)
    nodes = torch.as_tensor(input_nodes)
    check_mask("input_nodes", nodes, num_nodes)
    if nodes.dtype == torch.bool:
        return np.flatnonzero(as_array(nodes))
    return as_array(nodes.long()).copy()


def _edge_list(graph: CSR) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(graph.coordinates()).flip(0), torch.from_numpy(graph.values)


def _select(value: Any, n_id: Tensor) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(0, n_id.to(value.device))
    if isinstance(value, np.ndarray):
        return value[n_id.numpy()]
    return [value[node] for node in n_id.tolist()]
