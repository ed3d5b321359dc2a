"""Transforms that attach a PPMI graph, or its embedding, to ``Data``."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from pyg_dualgcn._backend.arguments import check_int
from pyg_dualgcn._backend.ops.edges import adjacency_of
from pyg_dualgcn.transforms.ppmi.attributes import attach
from pyg_dualgcn.transforms.ppmi.embedding import ppmi_embedding
from pyg_dualgcn.transforms.ppmi.options import PPMIOptions
from pyg_dualgcn.transforms.ppmi.relation import attach_relation


class PPMITransform(BaseTransform):
    r"""Attaches the PPMI graph from `"Dual Graph Convolutional Networks for Graph-Based
    Semi-Supervised Classification" <https://doi.org/10.1145/3178876.3186116>`_.

    It sets ``data.ppmi_edge_index`` and ``data.ppmi_edge_weight`` (see :func:`compute_ppmi`), and
    records its settings and the edges that it saw in ``data.ppmi_checksum``. It can stand anywhere
    in a pipeline: if a later step changes the edges, :class:`DualGCN` and :func:`ppmi_of` build the
    graph again. Each graph of a ``Batch`` is treated on its own.

    To ``HeteroData`` it adds the relation ``(t, "ppmi", t)`` with an ``edge_weight``, for
    :class:`PPMIConv`. Walks follow every relation both ways, and ``top_k`` counts nodes of type
    ``t``.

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
        feature_neighbors: Let walks also step from each node to so many nodes with like features,
            which helps where edges often join unlike labels. The graph then depends on ``data.x``,
            and is built again if that changes. It is not for ``HeteroData``.
        max_work: Refuse a build that is estimated to take more steps.
        max_memory: Refuse a build that is estimated to take more bytes.
        progress: Show a bar on long builds. By default, only on a terminal.
        node_types: The types of ``HeteroData`` that get the relation. By default, those with ``y``.
    """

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
        feature_neighbors: int | None = PPMIOptions.feature_neighbors,
        max_work: float = PPMIOptions.max_work,
        max_memory: float = PPMIOptions.max_memory,
        progress: bool | None = None,
        node_types: str | Sequence[str] | None = None,
    ) -> None:
        self.options = PPMIOptions(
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
            feature_neighbors,
        )
        self.progress = progress
        self.node_types = [node_types] if isinstance(node_types, str) else node_types

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        if not isinstance(data, HeteroData):
            if self.node_types is not None:
                raise ValueError("'node_types' is for HeteroData, and this graph has one node type")
            return attach(data, self.options, self.progress)
        labelled = [name for name, store in data.node_items() if "y" in store]
        names = labelled if self.node_types is None else self.node_types
        if not names or not set(names) <= set(data.node_types):
            raise ValueError(
                f"Give PPMITransform node_types=[...] from {data.node_types} (got "
                f"{self.node_types}). By default it takes the types that have 'y'"
            )
        for name in names:
            attach_relation(data, name, self.options, self.progress)
        return data

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in asdict(self.options).items())
        # PyG compares this with the text that it stored beside pre-transformed data.
        settings = settings.removesuffix(", feature_neighbors=None")
        if self.node_types is not None:
            settings += f", node_types={list(self.node_types)}"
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
