"""What a model remembers of the graph that it was trained on, to tell whether it suits another."""

import zlib
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_dualgcn._backend.ops.backend import as_array
from pyg_dualgcn._backend.ops.edges import adjacency_of, is_edge_list, read_edges, weight_unit
from pyg_dualgcn._backend.ops.features import checked_entries
from pyg_dualgcn._backend.warn import warn
from pyg_dualgcn.transforms.features.rows import features_of, row_chunks

_SAMPLE, _SKETCH = 256, 8  # Edges and nodes that are remembered, and numbers for each node.
_OTHER_UNIT = 10
_FEWEST = 20  # The weights of fewer edges may differ by chance.


@dataclass(frozen=True)
class TrainingGraph:
    """In JSON's own types. The defaults are for a model from the user's own loop."""

    has_features: bool = True
    has_edge_attr: bool = False  # It was offered. Validation may keep a model that ignores it.
    has_edge_weight: bool = False
    weights_vary: bool = False
    weight_unit: float | None = None
    # The rest is for a model that keeps something of each node, or whose edges `knn=` made.
    num_nodes: int | None = None
    ids: list[str] | None = None
    edges: list[list[int]] | None = None  # A sample of them,
    sketches: list[list[float]] | None = None  # and of the rows of `x`.
    edge_checksum: str | None = None  # Files of versions 2 and 3 have these two instead.
    feature_checksum: list[float] | None = None

    @classmethod
    def fitted(cls, data: Data) -> "TrainingGraph":
        weight, has_edge_attr = data.edge_weight, data.edge_attr is not None
        vary = weight is not None and bool((weight != weight[:1]).any())
        return cls(data.x is not None, has_edge_attr, weight is not None, vary, weight_unit(data))

    def with_nodes_of(self, data: Data) -> "TrainingGraph":
        index, size = _edges(data), data.num_nodes
        index = index[:, index[0] != index[1]]
        edges = index[:, _sample(index.size(1))].tolist()
        sketches = None if data.x is None else _sketches(data)[_sample(size)].tolist()
        return replace(self, num_nodes=size, ids=_ids(data), edges=edges, sketches=sketches)

    def rows_of(self, data: Data) -> Tensor:
        """Each node's row in training, by its id or else by its position, or -1 if it has none."""
        assert self.num_nodes is not None
        if self._shares_ids(data):
            row_of = {name: row for row, name in enumerate(self.ids or ())}
            return torch.tensor([row_of.get(name, -1) for name in _ids(data) or ()])
        rows = torch.arange(data.num_nodes)
        return rows.where(rows < self.num_nodes, -1)

    def has_its_edges(self, data: Data, rows: Tensor) -> bool:
        """Whether most edges of training among these nodes are still there. Ids alone prove
        nothing, since many graphs number their nodes alike."""
        index, size = rows[_edges(data)], len(rows)
        if self.edges is None:
            code = zlib.crc32(as_array((index[0] * size + index[1]).sort().values).data)
            return self._shares_ids(data) or self.edge_checksum == f"{size} nodes, crc32 {code:08x}"
        sample = torch.tensor(self.edges, dtype=torch.long)
        if self._shares_ids(data):
            sample = sample[:, torch.isin(sample, rows).all(0)]
        wanted, found = _pair_codes(sample).unique(), _pair_codes(index)
        return 3 * len(found[torch.isin(found, wanted)].unique()) >= 2 * len(wanted)

    def check_same_graph(self, data: Data) -> None:
        """For a network without features that is called itself, and so goes by position."""
        rows = torch.arange(data.num_nodes)
        if self.num_nodes and not (
            self.rows_of(data).equal(rows) and self.has_its_edges(data, rows)
        ):
            raise ValueError(
                "The model has no features, and these are not the nodes and edges of its training "
                "in their order. Use predict, which finds nodes by their ids, or fit again"
            )

    def has_its_features(self, data: Data, rows: Tensor) -> bool:
        """Whether the nodes are much nearer to their own rows in training than to the others'."""
        if data.x is None or self.num_nodes is None or not (self.sketches or self.feature_checksum):
            return True
        found = torch.full((self.num_nodes + 1, _SKETCH), torch.nan, dtype=torch.float64)
        found[rows] = _sketches(data)  # New nodes go to the spare row.
        if self.sketches is None:
            expected = found.new_tensor(self.feature_checksum)
            total = (_signs(self.num_nodes) * found[:-1]).sum(0)
            return bool((total - expected).norm() <= 1e-4 * expected.norm())
        expected = found.new_tensor(self.sketches)
        moved = (found[:-1][_sample(self.num_nodes)] - expected).square().nanmean()
        return bool(moved <= expected.var(0, correction=0).mean() / 4 + 1e-12)

    def check_weights(self, data: Data) -> None:
        edges, weight = adjacency_of(data)
        trained, given = self.weight_unit, weight_unit(data)
        if trained is None or (is_edge_list(edges) and not edges.numel()):
            return
        if self.weights_vary and weight is None and is_edge_list(edges):
            raise ValueError(
                f"The model was trained on edges with weights, and these have none. Give them "
                f"their weights or, to count them as usual edges, give each the weight {trained:g}"
            )
        if data.num_edges >= _FEWEST and not trained / _OTHER_UNIT < given < trained * _OTHER_UNIT:
            raise ValueError(
                f"The median edge weight is {given:g}, far from the {trained:g} that the model was "
                f"trained on. Give the weights in the same unit, or fit again"
            )

    def check_nearest_rows(self, data: Data) -> None:
        """``knn=`` finds neighbours as near as in training only among about as many rows."""
        message = (
            "With knn=, these rows would be joined only to each other, which among fewer rows than "
            "in training can halve the accuracy. Add the rows of training to the table, or join "
            "new rows to them with Scorer(model, data).score_rows(nodes), or on the command line "
            "with --new-nodes"
        )
        if self.num_nodes is None:  # A file of version 2 does not say how many there were.
            warn(message)
        elif data.num_nodes < self.num_nodes:
            rows = self.rows_of(data)
            are_known = self._shares_ids(data) or self.has_its_features(data, rows)
            if not are_known or 2 * int((rows >= 0).sum()) <= self.num_nodes:
                raise ValueError(message)

    def _shares_ids(self, data: Data) -> bool:
        return self.ids is not None and not set(self.ids).isdisjoint(_ids(data) or ())


def _ids(data: Data) -> list[str] | None:
    """None if they only count the rows of a table, or do not tell the nodes apart."""
    columns, ids = data.get("columns"), data.get("node_ids")
    if not isinstance(ids, list) or (isinstance(columns, dict) and columns.get("numbered")):
        return None
    texts = list(map(str, ids))
    return texts if len(set(texts)) == data.num_nodes else None


def _sample(count: int) -> slice:
    return slice(None, None, count // _SAMPLE + 1)


def _edges(data: Data) -> Tensor:
    return read_edges(*adjacency_of(data), data.num_nodes)[0].cpu()


def _pair_codes(index: Tensor) -> Tensor:
    """The same in both directions."""
    return (index.amin(0) << 32) + index.amax(0)


def _sketches(data: Data) -> Tensor:
    """For each node, a few sums that keep its distance from others, in any layout of ``x``."""
    x = features_of(data).cpu()
    signs = _signs(x.size(1))
    if x.layout != torch.strided:
        entries = checked_entries(x)
        return entries.with_values(entries.values.double().asinh()).matmul(signs)
    return torch.cat([x[rows].double().asinh() @ signs for rows in row_chunks(*x.shape)])


def _signs(size: int) -> Tensor:
    """Weights that look random, from no generator."""
    return torch.arange(size * _SKETCH, dtype=torch.float64).square().sin().view(size, _SKETCH)
