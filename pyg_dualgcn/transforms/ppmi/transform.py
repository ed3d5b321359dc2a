"""Transforms that attach a PPMI graph, or its embedding, to ``Data``."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import BaseTransform

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges
from pyg_dualgcn.transforms.ppmi.build import as_edges, ppmi_matrix, warn_if_empty
from pyg_dualgcn.transforms.ppmi.checksum import checksum
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions

_RELATION = "ppmi"


class PPMITransform(BaseTransform):
    r"""Attaches the PPMI graph from `"Dual Graph Convolutional Networks for Graph-Based
    Semi-Supervised Classification" <https://doi.org/10.1145/3178876.3186116>`_.

    It sets ``data.ppmi_edge_index`` and ``data.ppmi_edge_weight`` (see :func:`compute_ppmi`),
    and ``data.ppmi_checksum``, by which :class:`DualGCN` notices a later step that invalidates
    them. Apply it last. Each graph of a ``Batch`` is treated on its own.

    To ``HeteroData`` it adds the relation ``(t, "ppmi", t)`` with an ``edge_weight``, for
    :class:`PPMIConv`. Walks follow every relation both ways, and ``top_k`` counts nodes of type
    ``t``. PyG keeps such a relation right when it selects or samples nodes.

    Args:
        walk_length: The number of steps of a walk.
        num_walks: The number of walks sampled from each node. :obj:`None` takes the expectation,
            the limit of infinitely many.
        pairs: Count ``"all"`` pairs of positions on a walk, or those with its ``"start"``.
        self_loops: Give each node that has no loop one of weight 1.
        top_k: Keep each row's ``top_k`` largest entries, and their mirror images. :obj:`None`
            keeps every positive entry, and computes each exactly.
        shift: Subtract ``ln(shift)`` from every value.
        seed: Decides sampled walks, ties and the sample beyond ``row_budget``.
        row_budget: A step of the expectation that would read more edges than this for one row
            reads a sample of them. :obj:`None` is exact, and slow around hubs.
        max_work: Refuse a build that is estimated to take more steps.
        max_memory: Refuse a build that is estimated to take more bytes.
        progress: Show a bar on long builds. By default, only on a terminal.
        node_types: The types of ``HeteroData`` that get the relation. By default, those with ``y``.
    """

    _node_types: list[str] | None = None  # For a pickle that has none.

    def __init__(
        self,
        walk_length: int = PPMIOptions.walk_length,
        *,
        num_walks: int | None = PPMIOptions.num_walks,
        pairs: str = PPMIOptions.pairs,
        self_loops: bool = PPMIOptions.self_loops,
        top_k: int | None = PPMIOptions.top_k,
        shift: float = PPMIOptions.shift,
        seed: int = PPMIOptions.seed,
        row_budget: int | None = PPMIOptions.row_budget,
        max_work: float = PPMIOptions.max_work,
        max_memory: float = PPMIOptions.max_memory,
        progress: bool | None = None,
        node_types: str | Sequence[str] | None = None,
    ) -> None:
        self._options = PPMIOptions(
            walk_length,
            num_walks,
            pairs,
            self_loops,
            top_k,
            shift,
            seed,
            row_budget,
            max_work,
            max_memory,
        )
        self._progress = progress
        if node_types is not None:
            self._node_types = [node_types] if isinstance(node_types, str) else list(node_types)

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        if isinstance(data, HeteroData):
            return self._typed_batch(data) if isinstance(data, Batch) else self._typed(data)
        if self._node_types is not None:
            raise ValueError("'node_types' is for HeteroData, and this graph has one type of node")
        adjacency, weight = adjacency_of(data)
        num_nodes = data.num_nodes
        edge_index, weight = read_edges(adjacency, weight, num_nodes)
        if isinstance(data, Batch) and data.batch is not None and num_nodes:
            index, values = self._each_graph(data, edge_index, weight)
        else:
            index, values = self._one_graph(edge_index, weight, num_nodes)
        warn_if_empty(len(values), num_nodes, self._options)
        data.ppmi_edge_index, data.ppmi_edge_weight = index, values
        data.ppmi_checksum = checksum(edge_index, weight, index, values, num_nodes).to(index.device)
        return data

    def _typed(self, data: HeteroData) -> HeteroData:
        nodes, size = {}, 0  # Walks see one graph, whose nodes are numbered type by type.
        for name, store in data.node_items():
            if store.num_nodes is None:
                raise ValueError(f"The size of node type {name!r} is unknown. Set its num_nodes")
            nodes[name], size = slice(size, size + store.num_nodes), size + store.num_nodes
        edges, weight = _merge_relations(data, nodes)
        labelled = [name for name in nodes if "y" in data[name]]
        names = labelled if self._node_types is None else self._node_types
        if not names or not set(names) <= set(nodes):
            raise ValueError(
                f"Give PPMITransform node_types=[...] from {list(nodes)} (got {self._node_types}). "
                f"By default it takes the types that have 'y'"
            )
        for name in names:
            matrix = ppmi_matrix(
                edges, weight, size, self._options, self._progress, among=nodes[name]
            )
            warn_if_empty(len(matrix.values), data[name].num_nodes, self._options)
            index, values = as_edges(matrix, edges.device)
            store = data[name, _RELATION, name]
            store.edge_index, store.edge_weight = index - nodes[name].start, values
        return data

    def _typed_batch(self, batch: Batch) -> Batch:
        done = Batch.from_data_list([self._typed(graph) for graph in batch.to_data_list()])
        added = [key for key in done.edge_types if key[1] == _RELATION]
        for key in added:
            batch[key].update(done[key].to_dict())
        for name in ("_slice_dict", "_inc_dict"):  # By which to_data_list takes a batch apart.
            parts = {key: getattr(done, name)[key] for key in added}
            setattr(batch, name, getattr(batch, name) | parts)
        return batch

    def _one_graph(
        self, edge_index: Tensor, weight: Tensor | None, num_nodes: int
    ) -> tuple[Tensor, Tensor]:
        matrix = ppmi_matrix(edge_index, weight, num_nodes, self._options, self._progress)
        return as_edges(matrix, edge_index.device)

    def _each_graph(
        self, batch: Batch, edge_index: Tensor, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        graph_of_edge = batch.batch[edge_index[0]]
        if not torch.equal(graph_of_edge, batch.batch[edge_index[1]]):
            raise ValueError(
                "'edge_index' joins different graphs of the Batch. To treat them as one graph, "
                "apply PPMITransform to a plain Data"
            )
        local_id = torch.empty_like(batch.batch)
        indices, values = [], []
        groups = (_group(ids, batch.num_graphs) for ids in (batch.batch, graph_of_edge))
        for nodes, edges in zip(*groups, strict=True):
            local_id[nodes] = torch.arange(len(nodes), device=nodes.device)
            own_weight = None if weight is None else weight[edges]
            index, value = self._one_graph(local_id[edge_index[:, edges]], own_weight, len(nodes))
            indices.append(nodes[index])
            values.append(value)
        _record_slices(batch, [len(value) for value in values])
        return torch.cat(indices, dim=1), torch.cat(values)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in asdict(self._options).items())
        if self._node_types is not None:
            settings += f", node_types={self._node_types}"
        return f"{type(self).__name__}({settings})"


class AddPPMIEmbedding(BaseTransform):
    """Adds :func:`ppmi_embedding` to ``data``, as PyG's ``AddLaplacianEigenvectorPE`` adds its
    encoding.

    Args:
        dim: The length of each node's vector.
        attr_name: The attribute to set. :obj:`None` appends the vectors to ``data.x``.
        seed: As for :func:`ppmi_embedding`.
        walk_length: The same.
        top_k: The same.
    """

    def __init__(
        self,
        dim: int = 128,
        attr_name: str | None = "ppmi_embedding",
        *,
        seed: int = 0,
        walk_length: int = 3,
        top_k: int | None = None,
    ) -> None:
        PPMIOptions(walk_length, top_k=top_k, seed=seed)  # Refuses bad settings now.
        self.dim, self.attr_name = check_int("dim", dim), attr_name
        self.seed, self.walk_length, self.top_k = seed, walk_length, top_k

    def forward(self, data: Data) -> Data:
        vectors = ppmi_embedding(
            *adjacency_of(data),
            data.num_nodes,
            dim=self.dim,
            seed=self.seed,
            walk_length=self.walk_length,
            top_k=self.top_k,
        )
        if self.attr_name is not None or data.x is None:
            data[self.attr_name or "x"] = vectors
            return data
        x = data.x.unsqueeze(1) if data.x.dim() == 1 else data.x
        vectors = vectors.to(x.device, x.dtype if x.is_floating_point() else vectors.dtype)
        parts = [x.to(vectors.dtype), vectors]
        if x.layout != torch.strided:
            parts = [part.to_sparse_coo() for part in parts]
        data.x = torch.cat(parts, dim=1)
        return data

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


def _merge_relations(data: HeteroData, nodes: dict[str, slice]) -> tuple[Tensor, Tensor]:
    """The edges of all relations but those that ``PPMITransform`` added, among these ids."""
    indices, weights = [], []
    for (source, relation, target), store in data.edge_items():
        if relation == _RELATION and source == target:
            continue
        try:
            if missing := {source, target} - set(nodes):
                raise ValueError(f"There is no node type {missing.pop()!r}. Set its num_nodes")
            edges = store.get("edge_index", store.get("adj_t"))
            sizes = data[source].num_nodes, data[target].num_nodes
            index, weight = read_edges(edges, store.get("edge_weight"), sizes)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In relation {(source, relation, target)}: {error}") from None
        indices.append(index + index.new_tensor([[nodes[source].start], [nodes[target].start]]))
        weights.append((torch.ones_like(index[0]) if weight is None else weight).float())
    if not indices:
        return torch.empty(2, 0, dtype=torch.long), torch.empty(0)
    return torch.cat(indices, 1), torch.cat(weights)


def _group(graph_ids: Tensor, num_graphs: int) -> tuple[Tensor, ...]:
    sizes = graph_ids.bincount(minlength=num_graphs).tolist()
    return tuple(graph_ids.argsort(stable=True).split(sizes))


def _record_slices(batch: Batch, sizes: list[int]) -> None:
    """Tell ``to_data_list`` how to take the new attributes apart."""
    if not hasattr(batch, "_slice_dict"):
        return
    nodes, entries = batch.ptr.cpu(), torch.tensor([0, *sizes]).cumsum(0)
    unshifted = torch.zeros(len(sizes), dtype=torch.long)
    slices = {"ppmi_edge_index": entries, "ppmi_edge_weight": entries, "ppmi_checksum": nodes}
    shifts = dict.fromkeys(slices, unshifted) | {"ppmi_edge_index": nodes[:-1]}
    batch._slice_dict = batch._slice_dict | slices  # noqa: SLF001
    batch._inc_dict = batch._inc_dict | shifts  # noqa: SLF001
