"""Labelling a graph with a trained model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.ops.edges import weight_unit
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.data.align import aligned
from pyg_dualgcn.training.data.union import as_graphs, union
from pyg_dualgcn.training.prediction.blend import Blend, as_model, first_model
from pyg_dualgcn.training.prediction.nodes import graph_code, ids_of, in_training_order
from pyg_dualgcn.training.prediction.outputs import model_outputs
from pyg_dualgcn.training.prediction.readout import Readout
from pyg_dualgcn.training.prediction.typed import TypedBlend, as_data
from pyg_dualgcn.transforms.features.fitting import column_names, warn_of_foreign_values
from pyg_dualgcn.transforms.features.rows import features_of

_OTHER_UNIT = 10
OUTPUTS = ("probabilities", "calibrated", "predictions")


def predict(
    model: Any,
    data: Data | HeteroData | Sequence[Data] | Dataset[Data],
    *,
    output: str = "probabilities",
) -> Tensor:
    """A row for each node, from the local branch. No PPMI is needed.

    The result is exact. Beside the graph, memory holds a few copies of one layer's output, and
    features are read a block of rows at a time.

    Args:
        model: A model, or the result of :func:`fit`. A model from your own loop is taken to
            classify, unless ``model.metadata["task"]`` names another task.
        data: A graph, or a list or dataset of graphs, whose rows then follow one another. Of
            a ``HeteroData`` with the schema of training, the rows are the target type's.
        output: ``"probabilities"``, as in ``FitResult``; ``"calibrated"`` ones, as the command
            line writes them; or ``"predictions"``, by the model's threshold. Regression gives
            values in the units of the targets for all three.
    """
    check_choice("output", output, OUTPUTS)
    model = as_model(model)
    return Readout(model).read(checked_outputs(model, data), output)


class Answers(NamedTuple):
    probabilities: Tensor | None  # Calibrated, and precise enough to rank by.
    predictions: Tensor

    def where(self, nodes: Tensor, others: "Answers") -> "Answers":
        """These for the nodes in the mask, and the others' elsewhere."""

        def mixed(own: Tensor, other: Tensor) -> Tensor:
            return torch.where(nodes.view(-1, *[1] * (own.dim() - 1)), own, other)

        probabilities = self.probabilities
        if probabilities is not None and others.probabilities is not None:
            probabilities = mixed(probabilities, others.probabilities)
        return Answers(probabilities, mixed(self.predictions, others.predictions))


def answers_of(model: DualGCN | Blend, data: Data) -> Answers:
    return answers_from(Readout(model), checked_outputs(model, data).cpu())


def answers_from(readout: Readout, outputs: Tensor) -> Answers:
    probabilities = readout.calibrated(outputs.double()) if readout.task.has_probabilities else None
    return Answers(probabilities, readout.predictions(outputs))


def model_graph(model: DualGCN | Blend, data: Any) -> Data:
    """One graph, with the columns that the model was trained on."""
    graphs = as_graphs(as_data(model, data))
    return union([_in_model_columns(model.metadata, graph) for graph in graphs])


def checked_outputs(model: DualGCN | Blend, data: Any) -> Tensor:
    """The outputs for graphs that may not be like those of training."""
    whole = model_graph(model, data)
    outputs = model_outputs(model, whole)
    warn_of_differences(model, whole)
    return outputs


def warn_of_differences(model: DualGCN | Blend, whole: Data) -> None:
    if isinstance(model, TypedBlend):  # Its summarizer has checked the graph.
        return
    first = first_model(model)
    _warn_of_other_graph(model, whole)
    if whole.x is not None and isinstance(first, DualGCN):
        warn_of_foreign_values(first.scaling, features_of(whole), column_names(whole))
    trained, given = model.metadata.get("weight_unit"), weight_unit(whole)
    if trained is not None and not trained / _OTHER_UNIT < given < trained * _OTHER_UNIT:
        warn(
            f"The median edge weight is {given:g}, far from the {trained:g} that the model was "
            f"trained on. Give the weights in the same unit"
        )


def _warn_of_other_graph(model: DualGCN | Blend, data: Data) -> None:
    """Format versions 1 and 2 did not describe the nodes of training."""
    trained, columns = model.metadata.get("training_graph", {}), model.metadata.get("columns", {})
    if "columns" in data and columns.get("knn"):
        known = set(trained.get("ids") or ())
        is_same = trained and graph_code(data) == trained["edges"]
        if not is_same and 2 * len(known.intersection(ids_of(data))) <= len(known):
            warn(
                "With knn=, these rows are joined only to each other. If they are not the rows of "
                "training, that can halve the accuracy. Join new rows to the stored ones with "
                "Scorer(model, data).score_rows(nodes), or on the command line with --new-nodes"
            )
        return
    is_tied = predictor_of(first_model(model)).keeps != "nothing"
    if trained and (is_tied or trained["features"] is None):
        ordered, _ = in_training_order(model.metadata, data)
        if graph_code(ordered) != trained["edges"]:
            warn(
                "These are not the edges that the model was trained on. It keeps what it learnt of "
                "each node of that graph, so it answers for those nodes, by id or else by "
                "position. Fit again on another graph, or use Scorer for new nodes"
            )


def _in_model_columns(metadata: dict[str, Any], data: Data) -> Data:
    """Tables that were read on their own can have the same width and another meaning."""
    if "columns" not in metadata or "columns" not in data:
        return data
    if "tables" in metadata["columns"]:
        if data.columns.get("tables") != metadata["columns"]["tables"]:
            raise ValueError(
                "These tables were not encoded as those of training. Read them with "
                "read_tables(..., like=model)"
            )
        return data
    if data.x is None and data.node_ids != metadata.get("node_ids"):
        raise ValueError(
            "'data' has other feature columns or nodes than the model was trained on. Read the "
            "tables with read_graph(..., like=model)"
        )
    return aligned(data, metadata["columns"])
