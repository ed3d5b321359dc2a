"""One DualGCN training step, built from this package and from PyG's layers in several ways."""

import copy
import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

from pyg_dualgcn import DualGCN, GCNConv, dual_loss


def stepper(
    model: torch.nn.Module,
    loss: Callable[[], torch.Tensor],
    captured: bool = False,
    decay: float = 5e-4,
) -> Callable[[], None]:
    optimizer = torch.optim.Adam(
        model.parameters(), 0.01, weight_decay=decay, fused=True, capturable=captured
    )

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    if not next(model.parameters()).is_cuda:
        return step
    launch = capture(step) if captured else step

    def finished_step() -> None:
        launch()
        torch.cuda.synchronize()

    return finished_step


def capture(step: Callable[[], None]) -> Callable[[], None]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    graph.step = step  # A replay reads the step's tensors, so they must live as long.
    return graph.replay


def ours(
    data: Data,
    hidden: int = 32,
    tuned: bool = False,
    changing: bool = False,
    captured: bool = False,
    sparse_x: bool = False,
) -> Callable:
    """``changing`` passes new tensors in every step, as a loader does."""
    data = copy.copy(data).update({"x": data.x.to_sparse_csr() if sparse_x else data.x})
    options = {"hops": (6, 2), "node_dropout": 0.5} if tuned else {}
    extras = {"supervise_both": True, "temperature": 0.2} if tuned else {}
    model = DualGCN(data.num_features, hidden, int(data.y.max()) + 1, **options).to(data.x.device)

    def loss() -> torch.Tensor:
        batch = data.clone() if changing else data
        return dual_loss(model(batch), batch.y, batch.train_mask, 0.5, **extras)

    return stepper(model, loss, captured)


def our_loop(data: Data, sparse_x: bool = False) -> Callable:
    """The README's step, in which the model is called as PyG's are."""
    model = DualGCN(data.num_features, 32, int(data.y.max()) + 1)
    x = data.x.to_sparse_csr() if sparse_x else data.x

    def loss() -> torch.Tensor:
        out, mask = model(x, data.edge_index), data.train_mask
        return F.cross_entropy(out[mask], data.y[mask]) + 0.5 * model.consistency_loss()

    return stepper(model, loss)


class TwoLayers(torch.nn.Module):
    def __init__(self, layer: type, widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.first, self.second = (
            layer(*pair, normalize=False) for pair in (widths[:2], widths[1:])
        )

    def forward(self, x: torch.Tensor, graph: tuple) -> torch.Tensor:
        if x.is_sparse_csr:
            x = torch.sparse_csr_tensor(
                x.crow_indices(), x.col_indices(), F.dropout(x.values()), x.shape
            )
        else:
            x = F.dropout(x)
        return self.second(F.dropout(self.first(x, *graph).relu()), *graph)


def normalized_graphs(data: Data, form: str) -> list[tuple]:
    size = data.num_nodes
    graphs = [
        gcn_norm(data.edge_index, None, size),
        gcn_norm(data.ppmi_edge_index, data.ppmi_edge_weight, size, add_self_loops=False),
    ]
    if form == "csr":
        return [(to_torch_csr_tensor(index.flip(0), weight, size),) for index, weight in graphs]
    return graphs


def peer(
    data: Data,
    form: str = "edge_index",
    sparse_x: bool = False,
    hidden: int = 32,
    our_layer: bool = False,
    compiled: bool = False,
    changing: bool = False,
    captured: bool = False,
) -> Callable:
    """PyG's model. Unless ``changing``, its graphs are normalised once."""
    widths = (data.num_features, hidden, int(data.y.max()) + 1)
    model = TwoLayers(GCNConv if our_layer else pyg.GCNConv, widths).to(data.x.device)
    data = copy.copy(data)
    data.x = data.x.to_sparse_csr() if sparse_x else data.x
    kept, nodes = normalized_graphs(data, form), data.train_mask.nonzero()[:, 0]

    def formula(x: torch.Tensor, graphs: list[tuple]) -> torch.Tensor:
        local, ppmi = (model(x, graph) for graph in graphs)
        distance = (local.softmax(1) - ppmi.softmax(1)).square().sum(1).mean()
        return F.cross_entropy(local[nodes], data.y[nodes]) + 0.5 * distance

    formula = torch.compile(formula) if compiled else formula

    def loss() -> torch.Tensor:
        batch = data.clone() if changing else data
        return formula(batch.x, normalized_graphs(batch, form) if changing else kept)

    return stepper(model, loss, captured)


def our_residual(data: Data, blocks: int, hidden: int = 32) -> Callable:
    """The local branch alone, as ``"tuned"`` first trains it."""
    options = {"residual": True, "dropout": 0.2, "input_dropout": 0.0}
    model = DualGCN(data.num_features, hidden, 2, blocks, **options).local_branch()
    nodes = data.train_mask.nonzero()[:, 0]
    return stepper(
        model, lambda: F.cross_entropy(model(data.x, data.edge_index)[nodes], data.y[nodes])
    )


class Residual(torch.nn.Module):
    """The same model from torch's and PyG's layers."""

    def __init__(self, features: int, blocks: int, hidden: int) -> None:
        super().__init__()
        nn = torch.nn
        self.encoder = nn.Linear(features, hidden)
        self.head = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 2))
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.LayerNorm(hidden),
                    nn.Linear(hidden, hidden, bias=False),
                    pyg.GCNConv(hidden, hidden, normalize=False),
                    nn.Linear(hidden, hidden),
                ]
            )
            for _ in range(blocks)
        )

    def forward(self, x: torch.Tensor, graph: tuple) -> torch.Tensor:
        h = self.encoder(x)
        for norm, own, conv, out in self.blocks:
            z = norm(h)
            h = h + out(F.dropout((own(z) + conv(z, *graph)).relu(), 0.2))
        return self.head(h)


class TunedGCN(torch.nn.Module):
    """That of Luo et al. (2024) for Minesweeper: batch norm, and a linear skip in each layer."""

    def __init__(self, features: int, blocks: int = 12, hidden: int = 64) -> None:
        super().__init__()
        nn, widths = torch.nn, [features] + [hidden] * (blocks - 1)
        self.convs = nn.ModuleList(pyg.GCNConv(width, hidden, normalize=False) for width in widths)
        self.skips = nn.ModuleList(nn.Linear(width, hidden) for width in widths)
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden) for _ in widths)
        self.head = nn.Linear(hidden, 2)

    def forward(self, x: torch.Tensor, graph: tuple) -> torch.Tensor:
        for conv, skip, norm in zip(self.convs, self.skips, self.norms, strict=True):
            x = F.dropout(norm(conv(x, *graph) + skip(x)).relu(), 0.2, self.training)
        return self.head(x)


def deep_peer(
    model: torch.nn.Module, data: Data, form: str, compiled: bool = False, decay: float = 5e-4
) -> Callable:
    """Its graph is normalised once."""
    graph = gcn_norm(data.edge_index, None, data.num_nodes)
    if form == "csr":
        graph = (to_torch_csr_tensor(graph[0].flip(0), graph[1], data.num_nodes),)
    nodes, call = data.train_mask.nonzero()[:, 0], torch.compile(model) if compiled else model
    return stepper(
        model, lambda: F.cross_entropy(call(data.x, graph)[nodes], data.y[nodes]), decay=decay
    )


def deep_forms(build: Callable[[], torch.nn.Module], data: Data) -> dict[str, Callable]:
    """The compiler does not take CSR tensors."""
    return {
        "PyG, edge_index": deep_peer(build(), data, "edge_index"),
        "PyG, csr": deep_peer(build(), data, "csr"),
        "PyG, compiled": deep_peer(build(), data, "edge_index", compiled=True),
    }


def typed_step(layer: Callable, x: dict, edges: dict, compiled: bool = False) -> Callable:
    """Forward, backward from a fixed gradient for every type, and Adam."""
    conv = pyg.HeteroConv({key: layer((x[key[0]].size(1), x[key[2]].size(1)), 64) for key in edges})
    call = torch.compile(conv) if compiled else conv
    optimizer = torch.optim.Adam(conv.parameters(), 0.01, fused=True)
    grads = {name: torch.randn(len(rows), 64) for name, rows in x.items()}

    def step() -> None:
        for tensor in (*conv.parameters(), *x.values()):
            tensor.grad = None
        # A hidden layer's input is another layer's result, and new in every step.
        inputs = {name: h.view_as(h) if h.requires_grad else h for name, h in x.items()}
        out = call(inputs, edges)
        torch.autograd.backward(list(out.values()), [grads[name] for name in out])
        optimizer.step()

    return step


def typed_forms(data: HeteroData, x: dict) -> dict[str, Callable]:
    """On wide features, a message for each edge would take gigabytes, so only CSR runs there."""
    edges = data.edge_index_dict
    csr = {
        key: to_torch_csr_tensor(index.flip(0), size=(len(x[key[2]]), len(x[key[0]])))
        for key, index in edges.items()
    }
    steps = {
        "ours": typed_step(functools.partial(GCNConv, add_self_loops=False), x, edges),
        "SAGEConv, csr": typed_step(pyg.SAGEConv, x, csr),
        "SAGEConv, csr, sum": typed_step(functools.partial(pyg.SAGEConv, aggr="sum"), x, csr),
    }
    if max(rows.size(1) for rows in x.values()) <= 256:
        steps["SAGEConv, edge_index"] = typed_step(pyg.SAGEConv, x, edges)
        steps["SAGEConv, compiled"] = typed_step(pyg.SAGEConv, x, edges, compiled=True)
    return steps
