"""A fitted model from end to end, and labelling a graph with it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.data import Dataset
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.arguments import check_choice
from pyg_dualgcn._backend.distributed import Ranks
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.nn.dualgcn import DualGCN
from pyg_dualgcn.nn.linear import check_width
from pyg_dualgcn.nn.output import DualOutput
from pyg_dualgcn.nn.reading import input_width
from pyg_dualgcn.tasks.registry import task_of
from pyg_dualgcn.training.candidates.base import Keeps, Predictor
from pyg_dualgcn.training.candidates.registry import predictor_of
from pyg_dualgcn.training.data.align import in_model_columns
from pyg_dualgcn.training.data.dataset import summarized
from pyg_dualgcn.training.data.union import as_graphs, union
from pyg_dualgcn.training.network.outputs import hidden_outputs
from pyg_dualgcn.training.prediction.readout import OUTPUTS, Answers, Readout
from pyg_dualgcn.training.prediction.training_graph import TrainingGraph
from pyg_dualgcn.transforms.features.rows import features_of
from pyg_dualgcn.transforms.features.scaling import check_foreign_values, column_names
from pyg_dualgcn.transforms.paths import Summarizer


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
    pipeline = Pipeline.of(model)
    return pipeline.readout(pipeline.outputs(*pipeline.prepare(data)), output)


class Member(NamedTuple):
    predictor: Predictor
    weight: float = 1.0
    temperature: float = 1.0  # It calibrates the member before it is blended.


class Pipeline(Module):
    """Steps that prepare a graph, members that give outputs for it, and a readout of their mean.

    :func:`fit` returns one for ``"best"`` or a ``HeteroData``. Use it through :func:`predict`.

    Args:
        models: On a graph that some cannot serve, the first takes their place.
        shares: Each model's weight and temperature, or None for a network that stands alone.
        summarizer: For a typed graph, the step that makes one graph of its targets.
    """

    def __init__(
        self,
        models: Sequence[Module],
        shares: Sequence[Sequence[float]] | None = None,
        summarizer: Summarizer | None = None,
    ) -> None:
        super().__init__()
        self.members, self.shares = torch.nn.ModuleList(models), shares
        self.summarizer = summarizer
        self.trained_on, self.readout = TrainingGraph(), Readout()
        self.metadata: dict[str, Any] = {}  # As a DualGCN's. The readers' `like=` reads it.

    @staticmethod
    def of(model: object) -> "Pipeline":
        """From a model, or the result of ``fit``. It undoes ``as_model``."""
        found = model if isinstance(model, DualGCN | Pipeline) else getattr(model, "model", None)
        if isinstance(found, Pipeline):
            return found
        if not isinstance(found, DualGCN):
            kind = type(model).__name__
            raise TypeError(f"'model' must be a DualGCN or a FitResult (got {kind})")
        if type(found).forward is not DualGCN.forward:
            raise ValueError(
                f"The model would be used without {type(found).__name__}.forward. Call it "
                f"yourself, and store it with torch.save(model.state_dict())"
            )
        pipeline = Pipeline([found])
        pipeline.metadata = found.metadata
        if found.fitted is None:
            pipeline.readout = Readout(task_of(found.metadata).name, units=units_of(found))
        else:
            pipeline.trained_on, pipeline.readout = found.fitted
        return pipeline

    def as_model(self) -> Any:
        """What the user gets. A network that stands alone carries the rest of its pipeline."""
        if isinstance(first := self.first, DualGCN):
            first.metadata, first.fitted = self.metadata, (self.trained_on, self.readout)
            first.takes_edge_attr = self.trained_on.has_edge_attr
        return (first if self.shares is None else self).eval()

    @property
    def first(self) -> Any:
        """Of a blend on a ``Data``, the ``DualGCN`` that ``"tuned"`` would have kept."""
        return self.members[0]

    @property
    def keeps(self) -> Keeps:
        kept = [predictor_of(model).keeps for model in self.members]
        return "labels" if "labels" in kept else "nodes" if "nodes" in kept else "nothing"

    @property
    def is_knn(self) -> bool:
        columns = self.metadata.get("columns")
        return isinstance(columns, dict) and bool(columns.get("knn"))

    def forward(self, *arguments: object) -> Tensor:
        raise TypeError("A blend has no single pair of branches. Use predict(model, data)")

    def embed(self, *arguments: Any, **options: Any) -> DualOutput:
        """That of the first model."""
        if self.summarizer is not None:
            raise TypeError("For vectors of a typed graph, use SummarizePaths(target)(data).x")
        first: DualGCN = self.first
        return first.embed(*arguments, **options)

    def prepare(self, data: Any) -> tuple[Data, list[Member]]:
        """The one graph that the members read, and those of them that count on it."""
        graphs = as_graphs(self._untyped(data))
        graph = copy.copy(union([in_model_columns(each, self.metadata) for each in graphs]))
        members = self._members_for(graph)
        if self.summarizer is None:  # Otherwise that has checked the graph.
            self.trained_on.check_weights(graph)
            if self.is_knn and "columns" in graph:
                self.trained_on.check_nearest_rows(graph)
            if graph.x is not None and isinstance(self.first, DualGCN):
                check_width(x := features_of(graph), input_width(self.first))
                strict = "columns" not in graph  # A reader has checked the units itself.
                check_foreign_values(self.first.scaling, x, column_names(graph), strict)
        return graph, members

    def outputs(
        self, graph: Data, members: list[Member] | None = None, ranks: Ranks | None = None
    ) -> Tensor:
        """Logits, or standardised values. With ``ranks``, by the pass of ``network.shared``,
        and on the host."""
        device = "cpu" if ranks else next(self.parameters(), torch.empty(0)).device
        members = members or self._members(lost=[])
        return self.mixed(members, lambda each: each.outputs(graph, ranks).to(device))

    def mixed(self, members: list[Member], outputs_of: Callable[[Predictor], Tensor]) -> Tensor:
        if self.shares is None:
            return outputs_of(members[0].predictor)
        task = self.readout.task
        parts = [
            weight * task.activate(outputs_of(each) / temperature)
            for each, weight, temperature in members
        ]
        return task.link(sum(parts[1:], parts[0]))

    def answers(self, data: Any) -> Answers:
        return self.readout.answers(self.outputs(*self.prepare(data)).cpu())

    def embeddings(self, data: Any) -> Tensor:
        """The first model's hidden layer or, of a typed graph, the path summaries."""
        graph, _ = self.prepare(data)
        if self.summarizer is not None and graph.x is not None:
            summaries: Tensor = graph.x.cpu()
            return summaries
        return hidden_outputs(self.first, graph)

    def _untyped(self, data: Any) -> Any:
        if self.summarizer is None and isinstance(data, HeteroData):
            raise TypeError("The model was trained on a Data, and cannot read a HeteroData")
        if self.summarizer is None or (isinstance(data, Data) and "target_type" in data):
            return data
        if not isinstance(data, HeteroData):
            raise TypeError(
                f"The model was trained on a HeteroData, and needs one of the same schema (got "
                f"{type(data).__name__}). For linked tables, use read_tables(..., like=model)"
            )
        return summarized(self.summarizer, data)

    def _members(self, lost: list[int]) -> list[Member]:
        pairs = zip(self.members, self.shares or [()], strict=True)
        members = [Member(predictor_of(model), *share) for model, share in pairs]
        weight = sum((members[number].weight for number in lost), members[0].weight)
        members[0] = members[0]._replace(weight=weight)
        return [each for number, each in enumerate(members) if each.weight and number not in lost]

    def _members_for(self, graph: Data) -> list[Member]:
        """It also notes ``graph.training_rows``, by which they find what they keep of a node."""
        trained, keeps = self.trained_on, [predictor_of(each).keeps for each in self.members]
        if trained.num_nodes is None or (self.keeps == "nothing" and trained.has_features):
            return self._members(lost=[])
        rows = trained.rows_of(graph)
        known, has_edges = int((rows >= 0).sum()), trained.has_its_edges(graph, rows)
        is_tied = keeps[0] != "nothing" or not trained.has_features
        if is_tied and not (has_edges and (trained.has_features or known == len(rows))):
            raise ValueError(
                "These are not the nodes and edges that the model was trained on. It keeps what it "
                "learnt of each node of that graph, so it fits one graph only. Fit again on this "
                "graph, or use Scorer for new nodes"
            )
        if not rows.equal(torch.arange(trained.num_nodes)):
            graph.training_rows = rows
            if graph.x is None:
                graph.x = _one_hot(rows, trained.num_nodes)

        has_nodes = has_edges and 2 * known > max(len(rows), trained.num_nodes)
        has_labels = has_nodes and trained.has_its_features(graph, rows)
        serves = {"nothing": True, "nodes": has_nodes or is_tied, "labels": has_labels}
        lost = [number for number, kept in enumerate(keeps) if number and not serves[kept]]
        if lost and self.shares:
            warn(
                f"These are not the {'features' if has_nodes else 'nodes and edges'} that the "
                f"blend was trained on. The {sum(self.shares[n][0] for n in lost):.0%} of it that "
                f"reads that graph's known labels or embedding cannot be used, so expect the "
                f"accuracy of 'tuned'. To use them, fit again on this graph"
            )
        return self._members(lost)


def units_of(network: DualGCN) -> list[list[float]] | None:
    """``Readout.units``, from the buffers that a state dict carries."""
    centre, spread = network.target_centre, network.target_spread
    if centre is None or spread is None:
        return None
    return [centre.cpu().double().sum(0).tolist(), spread.tolist()]


def _one_hot(rows: Tensor, width: int) -> Tensor:
    indices, size = torch.stack([torch.arange(len(rows)), rows]), (len(rows), width)
    return torch.sparse_coo_tensor(indices, torch.ones(len(rows)), size, check_invariants=True)
