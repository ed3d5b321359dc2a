"""A network as an ONNX file, for where Python is not."""

import copy
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.files import atomic
from pyg_dualgcn._backend.ops.cache import TensorCache
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.reading import input_width, local_graph
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from pyg_dualgcn.training.prediction.readout import OUTPUTS, Readout
from pyg_dualgcn.training.prediction.training_graph import TrainingGraph

_OPSET = 18
_NODES, _EDGES = 5, 7  # Of the example that is traced.


def export_onnx(
    model: Any, path: str | os.PathLike[str], *, edge_weight: bool | None = None
) -> None:
    """Write a network with its scaling, for graphs of any size. Needs the extra ``onnx``.

    The inputs are ``x`` (dense float32 ``[N, F]``), ``edge_index`` (int64 ``[2, E]``), and
    ``edge_weight`` (``[E]``) and ``edge_attr`` (``[E, K]``) if it was trained on them.
    ``output`` is what :func:`predict` gives. A classifier from :func:`fit` has two further outputs,
    ``calibrated`` and ``predictions``. The file does not check its inputs' values.

    Args:
        model: A single network that reads features, or the result of :func:`fit` that has one.
        path: The file to write.
        edge_weight: Whether the file takes that input. By default, as in training.
    """
    pipeline = Pipeline.of(model)
    network, metadata = _exportable(pipeline), pipeline.metadata
    require("onnx")
    is_read_out = network.fitted is not None and pipeline.readout.task.has_probabilities
    outputs = OUTPUTS if is_read_out else OUTPUTS[:1]
    inputs = _example(network, pipeline.trained_on, edge_weight)
    free, aten = torch.export.Dim.DYNAMIC, torch.ops.aten
    shapes = {
        "x": {0: "num_nodes"},
        "edge_index": {1: "num_edges"},
        "edge_weight": {0: free},
        "edge_attr": {0: free} if _edge_width(network) else {0: free, 1: free},
    }
    with _without_notices():
        program = torch.onnx.export(
            _Predict(network, pipeline.readout, outputs).eval(),
            kwargs=inputs,
            dynamic_shapes={name: shapes[name] for name in inputs},
            output_names=["output", *outputs[1:]],
            opset_version=_OPSET,
            custom_translation_table={
                aten.searchsorted.Tensor: _searchsorted,
                aten.index_add.default: _index_add,
            },
            dynamo=True,
            optimize=False,  # It would take `+ 1e-8` for `+ 0`. ONNX Runtime optimises exactly.
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold tracebacks, with this machine's paths.
    if "class_names" in metadata:
        program.model.metadata_props["class_names"] = json.dumps(metadata["class_names"])
    with atomic(Path(path)) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())


def _example(model: DualGCN, trained: TrainingGraph, has_weights: bool | None) -> dict[str, Tensor]:
    inputs = {
        "x": torch.ones(_NODES, input_width(model)),
        "edge_index": torch.arange(2 * _EDGES).view(2, -1) % _NODES,
    }
    if has_weights is None:
        has_weights = trained.has_edge_weight or model.loop_weight != 1
    if has_weights:
        inputs["edge_weight"] = torch.ones(_EDGES)
    if _edge_width(model) or trained.has_edge_attr:
        inputs["edge_attr"] = torch.ones(_EDGES, _edge_width(model) or 2)
    return inputs


def _edge_width(model: DualGCN) -> int:
    """The edge columns that it reads. Validation may have kept a model that ignores them."""
    moments = (step.summaries.moments for step in model.input_steps() if step.reads_edge_attr)
    return sum(each.size(1) for each in moments if each is not None)


@contextmanager
def _without_notices() -> Iterator[None]:
    """torch lists each operator of torchvision that it cannot find."""
    logger = logging.getLogger("torch.onnx._internal.exporter._registration")
    logger.addFilter(others := lambda record: "torchvision" not in record.getMessage())
    try:
        yield
    finally:
        logger.removeFilter(others)


def _exportable(pipeline: Pipeline) -> DualGCN:
    """A copy on the host."""
    model: DualGCN = pipeline.first
    if pipeline.summarizer is not None:
        reason = "summarises the paths of a typed graph before any network runs"
    elif pipeline.shares is not None:
        reason = "is a blend. The recipe 'tuned' gives a single network"
    elif model.scaling.table is not None or not pipeline.trained_on.has_features:
        reason = "was trained without features, so it fits the nodes of one graph only"
    elif pipeline.keeps != "nothing":
        reason = "keeps the embedding or the known labels of one graph's nodes"
    elif input_width(model) < 1:
        reason = "has not yet inferred its number of features"
    else:
        return copy.deepcopy(model).cpu().float().eval().requires_grad_(False)
    raise ValueError(f"The model cannot be exported: it {reason}. In Python, Scorer serves it")


class _Predict(torch.nn.Module):
    def __init__(self, model: DualGCN, readout: Readout, outputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.readout, self.outputs = model, readout, outputs

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> list[Tensor]:
        model = self.model
        graph = local_graph(model, edge_index, edge_weight, TensorCache(), edge_attr)
        outputs = model.branches(model.scaling.rescale(x), [graph])[0]
        return [self.readout(outputs, name) for name in self.outputs]


def _searchsorted(knots: Any, values: Any, **_: Any) -> Any:
    """ONNX has none. A row has few knots, so those below each value are counted."""
    op, int64 = import_module("onnxscript").opset18, import_module("onnx").TensorProto.INT64
    columns = (op.Gather(knots, [knot], axis=1) for knot in range(knots.shape[1]))
    return reduce(op.Add, (op.Cast(op.Less(each, values), to=int64) for each in columns))


def _index_add(self: Any, dim: int, index: Any, source: Any, **_: Any) -> Any:
    """As PyG's sums are exported. ScatterElements is the usual way to add to a row many times."""
    op = import_module("onnxscript").opset18
    shape = [-1 if axis == dim else 1 for axis in range(len(source.shape))]
    positions = op.Expand(op.Reshape(index, shape), op.Shape(source))
    return op.ScatterElements(self, positions, source, axis=dim, reduction="add")
