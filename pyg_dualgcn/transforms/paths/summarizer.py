"""From a ``HeteroData`` to a ``Data`` of one of its node types."""

from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn.transforms.features.scaling import allow_new_buffers
from pyg_dualgcn.transforms.paths.columns import Columns
from pyg_dualgcn.transforms.paths.encoding import Encoding, sampled
from pyg_dualgcn.transforms.paths.graph import (
    Key,
    Path,
    Step,
    TypedGraph,
    check_timed,
    find_steps,
    fingerprint,
    in_words,
    nearest_paths,
    training_period,
)
from pyg_dualgcn.transforms.paths.projection import embed, project, round_trips
from pyg_dualgcn.transforms.paths.scaling import PathScaling
from pyg_dualgcn.transforms.paths.summaries import WINDOWS, Summaries
from pyg_dualgcn.transforms.paths.target import resolve_target

_MAX_PATHS = 64
_MAX_COLUMNS, _MIN_COLUMNS, _MAX_ENTRIES = 2048, 128, 2**28  # Of x.
_MAX_RANK = 256
_MAX_WALKS = 2**20  # That are followed one by one, from all targets with a time.
_CHUNK, _MAX_CHUNKS = 2**14, 8  # Of targets. They save memory, but each reads a hub again.
_CARRIED = ("y", "train_mask", "val_mask", "test_mask", "time", "class_names", "node_ids")


@dataclass
class Plan:
    """All that a ``Summarizer`` holds beside its buffers, in JSON's own types."""

    target: str
    timed: bool
    scaled: bool
    fanout: int
    time_unit: float
    paths: list[list[int]] = field(default_factory=list)  # Positions among the steps.
    trips: list[list[int]] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)
    column_paths: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    graph_key: list[int] | None = None  # Of the graph that the embedding belongs to.


class Summarizer(torch.nn.Module):
    """Summarises the paths from each target, and joins the targets that short paths connect.

    It reads no label. For targets with a time it is fitted on the training period alone.
    """

    embedding: Tensor | None

    def __init__(self, plan: Plan, steps: list[Step], encodings: list[Encoding]) -> None:
        super().__init__()
        self.plan, self.steps = plan, steps
        self.encodings = torch.nn.ModuleList(encodings)
        self.scalings = torch.nn.ModuleList(PathScaling() for _ in plan.paths if plan.scaled)
        self.register_buffer("embedding", None)
        allow_new_buffers(self)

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
    ) -> "Summarizer":
        """By default, the embedding is for targets with no time, in graphs with no features."""
        graph, target = TypedGraph(data), resolve_target(data, target)
        time, size = graph.time(target, np.inf), graph.size(target)
        if embedding and time is not None:
            raise ValueError(f"{target!r} has a time, and an embedding would show it later edges")
        known = training_period(graph, target, train_mask)
        steps = find_steps(graph, known)
        max_columns = min(max(_MAX_ENTRIES // max(size, 1), _MIN_COLUMNS), _MAX_COLUMNS)
        rank = min(max_columns // 4, _MAX_RANK)
        encodings = _fit_encodings(graph, target, steps, known, rank)
        fanout = min(max(_MAX_WALKS // max(int(known[target].sum()), 1), 1), WINDOWS[-1])
        plan = Plan(target, time is not None, scale, fanout, _time_unit(graph, known))
        summarizer = cls(plan, steps, encodings)
        paths = summarizer._choose_paths(graph, sampled(known[target]), max_columns)
        if time is None:
            trips = round_trips(paths, steps, target)
            plan.trips = [list(map(steps.index, trip)) for trip in trips]
            if embedding is None:
                embedding = all(each.names in ([], ["edge_weight"]) for each in encodings)
            if embedding and trips:
                summarizer._add_embedding(graph)
        return summarizer

    def _choose_paths(self, graph: TypedGraph, sample: Array, max_columns: int) -> list[Path]:
        """Takes the nearest paths that fit, and returns all that it looked at."""
        plan, summaries, seen = self.plan, self._summaries(graph), set[int]()
        offered = nearest_paths(self.steps, plan.target)
        paths = [(), *islice(offered, _MAX_PATHS)]
        time = self._time(graph)
        for path in paths:
            names = self._along(summaries, path, sample[:0], time).names
            words = in_words(plan.target, path)
            if path and len(plan.feature_names) + len(names) > max_columns:
                plan.left_out.append(words)
                continue
            if plan.scaled:
                columns = self._along(summaries, path, sample, time)
                scaling = PathScaling.fitted(columns, None if time is None else time[sample], seen)
                names = [names[column] for column in scaling.kept.tolist()]
                self.scalings.extend([scaling] if names else [])
            if names:
                plan.paths.append(list(map(self.steps.index, path)))
                plan.feature_names += names
                plan.column_paths += [words] * len(names)
        plan.left_out += [f"{in_words(plan.target, p)}, and all beyond" for p in islice(offered, 1)]
        return paths

    def _add_embedding(self, graph: TypedGraph) -> None:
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
        """The paths, in words, that the bounds on paths and columns dropped."""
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
        out.edge_index, out.edge_weight = project(graph, self.paths(self.plan.trips), size)
        if self.plan.feature_names:
            out.x, out.feature_names = self.rows(summaries), list(self.plan.feature_names)
        tensors = (each for part in data.stores for each in part.values() if torch.is_tensor(each))
        device = next((each.device for each in tensors), "cpu")
        return out.to(device, "x", "edge_index", "edge_weight")

    def prepare(self, data: HeteroData) -> Summaries:
        """The state of a stored graph, which fills as ``rows`` first needs each part."""
        graph = TypedGraph(data)
        if self.is_transductive and self._key(graph) != self.plan.graph_key:
            raise ValueError(
                "The model is tied to the nodes of the graph that it was trained on, by their PPMI "
                "embedding, and this graph has other nodes or edges. Train again on this graph"
            )
        return self._summaries(graph)

    def rows(self, summaries: Summaries, embedding: Tensor | None = None) -> Tensor:
        """``x`` of all targets. A given ``embedding`` stands in for that of the trained nodes."""
        size, time = summaries.graph.size(self.target), self._time(summaries.graph)
        x, column = np.empty((size, len(self.plan.feature_names)), np.float32), 0
        chunks = np.array_split(np.arange(size), min(size // _CHUNK + 1, _MAX_CHUNKS))
        for number, path in enumerate(self.paths(self.plan.paths)):
            for nodes in chunks:
                block = self._along(summaries, path, nodes, time).values
                block = self.scalings[number](block) if self.plan.scaled else np.nan_to_num(block)
                x[nodes, column : column + block.shape[1]] = block
            column += block.shape[1]
        if self.embedding is not None:
            x[:, column:] = (self.embedding if embedding is None else embedding).numpy()
        return torch.from_numpy(x)

    def _apply(self, *_: Any, **__: Any) -> "Summarizer":
        return self  # It works on the host and in float32, wherever its model goes.

    def _time(self, graph: TypedGraph) -> Array | None:
        time = graph.time(self.target, np.inf)
        check_timed(repr(self.target), self.plan.timed, time)
        return time

    def _along(self, summaries: Summaries, path: Path, nodes: Array, time: Array | None) -> Columns:
        if path:
            return summaries.along(path, nodes, None if time is None else time[nodes])
        own = summaries.store(self.target)[0]
        return Columns(own.values[nodes], own.names, own.kinds)

    def _summaries(self, graph: TypedGraph) -> Summaries:
        return Summaries(graph, self._encodings(), self.plan.fanout, self.plan.time_unit)

    def _encodings(self) -> dict[Key, Encoding]:
        return {each.key: each for each in self.encodings if isinstance(each, Encoding)}

    def paths(self, numbered: list[list[int]]) -> list[Path]:
        return [tuple(self.steps[number] for number in path) for path in numbered]

    def _key(self, graph: TypedGraph) -> list[int]:
        hashes = [fingerprint(*graph.pairs(step.relation)) for step in self.steps if step.forward]
        return [graph.size(self.target), *hashes]

    def describe(self) -> dict[str, Any]:
        """JSON from which ``from_description`` makes a module that can load this one's state."""
        stores = [[each.key, each.names, each.categories] for each in self._encodings().values()]
        return {"plan": asdict(self.plan), "steps": list(map(list, self.steps)), "stores": stores}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "Summarizer":
        steps = [Step(tuple(relation), *rest) for relation, *rest in description["steps"]]
        encodings = [
            Encoding(key if isinstance(key, str) else tuple(key), *rest)
            for key, *rest in description["stores"]
        ]
        return cls(Plan(**description["plan"]), steps, encodings)


def _fit_encodings(
    graph: TypedGraph, target: str, steps: list[Step], known: dict[Key, Array], rank: int
) -> list[Encoding]:
    keys = dict.fromkeys([target, *(key for step in steps for key in (step.relation, step.end))])
    encodings = [Encoding.fitted(graph, key, known[key], rank) for key in keys]
    for encoding in encodings[1:]:  # The targets' own ids are nothing to learn from.
        arriving = [step for step in steps if step.end == encoding.key]
        ends = [graph.pairs(s.relation)[int(s.forward), known[s.relation]] for s in arriving]
        if ends:
            size = graph.size(encoding.key)
            encoding.choose_categories(graph, np.bincount(np.concatenate(ends), minlength=size))
    return encodings


def _time_unit(graph: TypedGraph, known: dict[Key, Array]) -> float:
    """A ten-thousandth of the training period, so that ages do not depend on the clock's unit."""
    times = [time[rows] for key, rows in known.items() if (time := graph.time(key)) is not None]
    dated = np.concatenate([[], *times])
    dated = dated[np.isfinite(dated)]
    return float(np.ptp(dated) if len(dated) else 0) / 1e4 or 1.0
