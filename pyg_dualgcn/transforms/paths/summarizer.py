"""From a ``HeteroData`` to a ``Data`` of one of its node types."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn.transforms.fitted import FittedStep
from pyg_dualgcn.transforms.paths.encoding import Encoding
from pyg_dualgcn.transforms.paths.graph import Key, Path, Step, TypedGraph, fingerprint
from pyg_dualgcn.transforms.paths.leaks import check_clock
from pyg_dualgcn.transforms.paths.planning import Planner
from pyg_dualgcn.transforms.paths.projection import embed, embed_merged, project
from pyg_dualgcn.transforms.paths.scaling import PathScaling
from pyg_dualgcn.transforms.paths.steps import in_words
from pyg_dualgcn.transforms.paths.summaries import Plan, Summaries
from pyg_dualgcn.transforms.paths.target import resolve_target

_CHUNK, _MAX_CHUNKS = 2**14, 8  # Of targets. They save memory, but each reads a hub again.
_CARRIED = ("y", "train_mask", "val_mask", "test_mask", "class_names", "node_ids")


class Summarizer(FittedStep):
    """Summarises the paths from each target, and joins the targets that short paths connect.

    For targets with a time it is fitted on the training period alone.
    """

    embedding: Tensor | None

    def __init__(self, plan: Plan, steps: list[Step], encodings: list[Encoding]) -> None:
        super().__init__("embedding")
        self.plan, self.steps = plan, steps
        self.encodings = torch.nn.ModuleList(encodings)
        self.scalings = torch.nn.ModuleList(PathScaling() for _ in plan.paths)

    @classmethod
    def fitted(
        cls,
        data: HeteroData,
        target: str | None = None,
        train_mask: Tensor | None = None,
        *,
        labels: Tensor | None = None,
        scale: bool = True,
        embedding: bool | None = None,
        merged: bool = False,
        literal: bool = False,
    ) -> "Summarizer":
        """The ``labels`` under ``train_mask`` choose among the columns. By default, the embedding
        is for targets with no time, in graphs with no features. It is of the targets' edges or,
        if ``merged``, of all types as one graph. A ``literal`` plan has the columns on which
        checkpoints of earlier searches were trained."""
        graph, target = TypedGraph(data, None if literal else []), resolve_target(data, target)
        if embedding and graph.time(target) is not None:
            raise ValueError(f"{target!r} has a time, and an embedding would show it later edges")
        planner = Planner(graph, target, train_mask, labels, scale)
        encodings = list(planner.encodings.values())
        summarizer = cls(planner.plan, planner.steps, encodings)
        summarizer.scalings = torch.nn.ModuleList(planner.scalings)
        if embedding is None:
            embedding = all(each.names in ([], ["edge_weight"]) for each in encodings)
        if embedding and planner.plan.trips:
            summarizer._add_embedding(planner.graph, merged)
        return summarizer

    def _add_embedding(self, graph: TypedGraph, merged: bool) -> None:
        if merged:
            self.embedding = embed_merged(graph, self.steps, self.target)
        else:
            self.embedding = embed(graph, self.paths(self.plan.trips), graph.size(self.target))
        width = self.embedding.size(1)
        self.plan.graph_key = self._key(graph)
        self.plan.feature_names += [f"component {i} of the PPMI embedding" for i in range(width)]
        self.plan.column_paths += ["PPMI embedding"] * width

    @property
    def target(self) -> str:
        return self.plan.target

    @property
    def is_transductive(self) -> bool:
        return self.plan.graph_key is not None

    @property
    def left_out(self) -> list[str]:
        """The paths, in words, that did not help or found no room."""
        return self.plan.left_out

    @property
    def column_paths(self) -> list[str]:
        """Each column's path in words. That of the target's own columns is its name."""
        return self.plan.column_paths

    @property
    def column_tables(self) -> list[str]:
        """The type that each column's path ends in."""
        paths = filter(None, self.paths(self.plan.paths))
        ends = {in_words(self.target, path): path[-1].end for path in paths}
        return [ends.get(words, words) for words in self.plan.column_paths]

    def forward(self, data: HeteroData) -> Data:
        summaries = self.prepare(data)
        graph, size = summaries.graph, summaries.graph.size(self.target)
        store = graph.store(self.target)
        out = Data(num_nodes=size, **{key: store[key] for key in _CARRIED if key in store})
        if (time := graph.time(self.target)) is not None:
            out.time = torch.from_numpy(time)
        out.edge_index, out.edge_weight = project(graph, self.paths(self.plan.trips), size)
        if self.plan.feature_names:
            out.x, out.feature_names = self.rows(summaries), list(self.plan.feature_names)
        tensors = (each for part in data.stores for each in part.values() if torch.is_tensor(each))
        device = next((each.device for each in tensors), "cpu")
        return out.to(device, "x", "edge_index", "edge_weight")

    def prepare(self, data: HeteroData) -> Summaries:
        """The state of a stored graph, which fills as ``rows`` first needs each part."""
        graph = TypedGraph(data, self.plan.heirs, self.target if self.plan.timed else None)
        if self.plan.timed:
            check_clock(graph, self._encodings(), self.plan.origin)
        if self.is_transductive and self._key(graph) != self.plan.graph_key:
            raise ValueError(
                "The model is tied to the nodes of the graph that it was trained on, by their PPMI "
                "embedding, and this graph has other nodes or edges. Train again on this graph"
            )
        return Summaries(graph, self._encodings(), self.plan)

    def rows(self, summaries: Summaries, embedding: Tensor | None = None) -> Tensor:
        """``x`` of all targets. A given ``embedding`` stands in for that of the trained nodes."""
        size = summaries.graph.size(self.target)
        x, column = np.empty((size, len(self.plan.feature_names)), np.float32), 0
        chunks = np.array_split(np.arange(size), min(size // _CHUNK + 1, _MAX_CHUNKS))
        for path, scaling in zip(self.paths(self.plan.paths), self.scalings, strict=True):
            for nodes in chunks:
                block = scaling(summaries.of_targets(path, nodes).values)
                x[nodes, column : column + block.shape[1]] = block
            column += block.shape[1]
        if self.embedding is not None:
            x[:, column:] = (self.embedding if embedding is None else embedding).numpy()
        return torch.from_numpy(x)

    def _apply(self, *_: Any, **__: Any) -> "Summarizer":
        return self  # It works on the host and in float32, wherever its model goes.

    def _encodings(self) -> dict[Key, Encoding]:
        return {each.key: each for each in self.encodings if isinstance(each, Encoding)}

    def paths(self, numbered: list[list[int]]) -> list[Path]:
        return [tuple(self.steps[number] for number in path) for path in numbered]

    def _key(self, graph: TypedGraph) -> list[int]:
        hashes = [fingerprint(*graph.pairs(step.relation)) for step in self.steps if step.forward]
        return [graph.size(self.target), *hashes]

    def describe(self) -> dict[str, Any]:
        """JSON from which ``from_description`` makes a module that can load this one's state."""
        stores = [[e.key, e.names, e.categories, e.dates] for e in self._encodings().values()]
        return {"plan": asdict(self.plan), "steps": list(map(list, self.steps)), "stores": stores}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Summarizer":
        """What a description leaves out has its default, which is how format 3 summarised."""
        steps = [Step(*map(_hashable, each)) for each in description["steps"]]
        encodings = [Encoding(_hashable(key), *rest) for key, *rest in description["stores"]]
        return cls(Plan(**description["plan"]), steps, encodings)


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
