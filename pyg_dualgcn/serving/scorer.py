"""Scoring new nodes against a stored graph."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.arguments import check_choice, check_int
from pyg_dualgcn._backend.extras import is_installed, require
from pyg_dualgcn._backend.messages import gathered
from pyg_dualgcn._backend.ops.edges import read_edges, tensors_of, weight_unit
from pyg_dualgcn._backend.ops.features import check_features, check_finite, checked_entries
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.reading import input_width
from pyg_dualgcn.serving.models import outputs
from pyg_dualgcn.serving.passes import NewPass, StoredPass
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import OUTPUTS
from pyg_dualgcn.training.prediction.table import Columns, as_frame, prediction_columns
from pyg_dualgcn.transforms.features.scaling import (
    FeatureScaling,
    check_foreign_values,
    column_names,
)

_TENSORS = ("x", "edge_index", "adj_t", "edge_weight", "edge_attr")


class Scorer:
    """Scores new nodes at the cost of their own edges, whatever the size of the stored graph.

    It keeps each stored node's state at every layer and hop. New nodes read those states, and
    each other's, without changing them. Calls from several threads are safe.

    Args:
        model: A model, or the result of :func:`fit`. The scorer works on a copy, on the CPU.
        data: The stored graph, as :func:`predict` takes it. It is left unchanged.
    """

    def __init__(self, model: Any, data: Data | HeteroData) -> None:
        pipeline = Pipeline.of(model)
        self._device = next(pipeline.parameters(), torch.empty(0)).device
        pipeline = copy.deepcopy(pipeline).cpu().float().eval().requires_grad_(False)
        self._pipeline, self._readout, first = pipeline, pipeline.readout, pipeline.first
        whole, self._members = pipeline.prepare(data)
        whole = whole.cpu(*_TENSORS)
        self._unit, self._names = weight_unit(whole), column_names(whole)

        self._stored = StoredPass(whole, whole.x is not None and pipeline.trained_on.has_features)
        self._width = self._stored.x.size(1)
        self._scaling = getattr(first, "scaling", FeatureScaling(None))
        if isinstance(first, DualGCN) and input_width(first) not in (-1, self._width):
            raise ValueError(
                f"'data' has {self._width} features, or nodes if it has none, and the model was "
                f"trained on {input_width(first)}"
            )
        with torch.no_grad():
            for member, _, _ in self._members:
                outputs(member, self._stored)
        self._reader = _reader_for(pipeline, data, whole)

    def score(
        self,
        x: Tensor | None,
        edge_index: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        *,
        num_new: int | None = None,
        output: str = "probabilities",
    ) -> Tensor:
        """What :func:`predict` gives, with a row for each new node.

        Args:
            x: The new nodes' features, or :obj:`None` if the stored graph has none.
            edge_index: Their edges, with the new nodes numbered from ``data.num_nodes``. Give an
                undirected edge in both directions. For a ``knn=`` model, give none.
            edge_weight: By default, each edge has the stored graph's median weight.
            edge_attr: For a model that reads edge columns.
            num_new: Without ``x``, how many nodes are new. By default, the edges decide.
            output: As in :func:`predict`.
        """
        check_choice("output", output, OUTPUTS)
        if self._pipeline.summarizer is not None:
            raise TypeError("For a typed graph, use score_rows with a dict of new rows by table")
        found = self._outputs(x, edge_index, edge_weight, edge_attr, num_new)
        return self._readout(found.to(self._device), output)

    def score_rows(self, nodes: Any, edges: Any = None, **options: Any) -> Any:
        """The ``DataFrame`` that ``pyg-dualgcn predict`` writes, for the new rows alone.

        Args:
            nodes: A table with the ids and feature columns of training; it needs no label. For
                linked tables, a dict of new rows by table, which must include the label's.
            edges: A table of edges, each between a new id and a new or stored one.
            **options: ``features``, and the options of :func:`read_graph` that say how a table
                is written, such as ``source_column`` or ``decimal``.
        """
        return as_frame(self.columns_for(nodes, edges, **options))

    def columns_for(self, nodes: Any, edges: Any = None, **options: Any) -> Columns:
        """The same table, as lists.

        :meta private:
        """
        if self._reader is None:
            raise ValueError(
                "score_rows needs a model and a graph from read_graph or read_tables, and the "
                "extra 'tables'. For tensors, use score"
            )
        with gathered():
            new = self._reader.read(nodes, edges, options)
        found = self._outputs(new.x, new.edge_index, new.edge_weight, new.edge_attr, new.num_nodes)
        answers = self._readout.answers(found)
        given = self._readout.task.targets(new.y, new.num_nodes)
        keys = {"id": new.node_ids} | new.get("key_columns", {})
        return prediction_columns(self._readout, keys, new.class_names, answers, given)

    @torch.inference_mode()
    def _outputs(self, x: Any, index: Any, weight: Any, edge_attr: Any, size: int | None) -> Tensor:
        x = self._checked_features(x)
        if size is not None and x is not None and size != len(x):
            raise ValueError(f"num_new is {size}, but 'x' has {len(x)} rows")
        if index is not None:
            tensors_of(index, weight)  # This checks their types.
        if index is None or not index.numel():
            index = torch.empty(2, 0, dtype=torch.long)
            if x is not None and len(x) and self._pipeline.is_knn:
                index, weight = self._reader.nearest(x), None
        if x is not None:
            size = len(x)
        elif size is None:
            size = int(index.max()) + 1 - self._stored.size if index.numel() else 0
        graph = self._checked_edges(index, weight, edge_attr, size)
        nodes = NewPass(self._stored, x, check_int("num_new", size, 0), graph)
        return self._pipeline.mixed(self._members, lambda member: outputs(member, nodes))

    def _checked_features(self, x: Tensor | None) -> Tensor | None:
        if not self._stored.has_features:
            if x is not None:
                raise ValueError("The stored graph has no features, so 'x' must be None")
            return None
        if x is None:
            raise ValueError("The stored graph has features, so 'x' needs the new nodes' features")
        x = check_features(x.float() if isinstance(x, Tensor) else x).cpu()
        if x.size(1) != self._width:
            raise ValueError(f"'x' has {x.size(1)} features, and the stored nodes {self._width}")
        if x.layout != torch.strided:
            checked_entries(x)
        elif self._is_usual(x.numpy()):
            return x
        else:
            check_finite(x)
        check_foreign_values(self._scaling, x, self._names, strict=False)
        return x

    def _is_usual(self, x: Array) -> bool:
        """Finite, and within the range of training. The checks that say why not take longer."""
        ranked, limits = self._scaling.ranked, self._scaling.limits
        if ranked is None or limits is None:
            return bool(np.isfinite(x).all())
        values, (low, high) = x[:, ranked.numpy()], limits.numpy()
        return bool(np.isfinite(x).all() and ((low <= values) & (values <= high)).all())

    def _checked_edges(self, index: Any, weight: Any, edge_attr: Any, size: int) -> Graph:
        stored = self._stored.size
        index, weight = read_edges(index, weight, stored + max(size, 0))
        index = index.cpu()
        if (old := (index.numpy() < stored).all(0)).any():
            raise ValueError(
                f"The edge {index[:, old.argmax()].tolist()} joins two stored nodes, which cannot "
                f"change. Number the new nodes from {stored}, or make a new Scorer"
            )
        if weight is None and self._unit != 1:
            weight = torch.full(index.shape[1:], self._unit)
        if not index.numel():  # Then no edge lacks its columns.
            edge_attr = self._stored.graph.edge_attr
            edge_attr = None if edge_attr is None else edge_attr[:0]
        weight, edge_attr = (None if each is None else each.cpu() for each in (weight, edge_attr))
        return Graph(index, None if weight is None else weight.float(), edge_attr=edge_attr)


def _reader_for(model: Pipeline, data: Any, whole: Data) -> Any:
    """What turns tables into new nodes and edges, if the graph came from tables."""
    if model.summarizer is not None:
        if "columns" not in model.metadata or "columns" not in data:
            raise ValueError("Of typed graphs, Scorer serves those from read_tables. Use predict")
        from pyg_dualgcn.serving.linked import LinkedReader

        return LinkedReader(model, data, whole)
    columns = model.metadata.get("columns")
    if columns is None or not (model.is_knn or is_installed("tables")):
        return None
    require("tables")
    from pyg_dualgcn.serving.tables import TableReader

    return TableReader(model.metadata, whole)
