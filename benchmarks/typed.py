"""Typed graphs, beside PyG's own model: ``python -m benchmarks.typed [SUITE ...] [GRAPH ...]``.

The suites are ``fit``, ``peer``, ``ppmi``, ``speed`` and ``scale``. Each resumes from its results.
Only the last two report times, and need a quiet machine.
"""

import functools
import sys
import time
import warnings
from unittest import mock

import torch
import torch.nn.functional as F
from sklearn import metrics
from torch_geometric.data import HeteroData
from torch_geometric.datasets import HGBDataset
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.transforms import ToUndirected

from benchmarks import measure, results
from pyg_dualgcn import Recipe, SummarizePaths, fit, read_graph, read_tables
from pyg_dualgcn.io.datasets import data_folder
from pyg_dualgcn.transforms.paths import Summarizer
from pyg_dualgcn.transforms.paths.target import resolve_target

SEEDS = 5
SCORES = {
    "DBLP": "micro-F1",
    "IMDB": "micro-F1",
    "AMiner": "macro-F1",
    "AMLSim": "average precision",
}
# The peer's layers and weight decay, the better of two on validation. AMLSim's are untuned.
PEER_SETTINGS = {"DBLP": (2, 1e-2), "IMDB": (2, 1e-3), "AMiner": (2, 1e-5), "AMLSim": (2, 0.0)}


@functools.cache
def load(name: str):
    files = data_folder() / "files"
    if name == "AMiner":
        return read_tables(files / "aminer", label_column="papers.area")
    if name == "AMLSim":
        paths = (files / "amlsim" / f"{each}.csv.gz" for each in ("transactions", "accounts"))
        return read_graph(*paths, label_column="isFraud", directed=True, edge_columns="auto")
    return HGBDataset(data_folder() / "HGB", name)[0]


def labelled(data):
    return data[resolve_target(data)] if isinstance(data, HeteroData) else data


def with_split(name: str, seed: int):
    """The published split. AMLSim has none, and gets a random 60 / 20 / 20."""
    data = load(name)
    if name == "AMLSim":
        place = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed)) % 5
        data.train_mask, data.val_mask, data.test_mask = place < 3, place == 3, place == 4
    return data


def score(name: str, y, probabilities, predictions) -> float:
    if name == "AMLSim":
        return 100 * metrics.average_precision_score(y, probabilities[:, 1])
    return 100 * metrics.f1_score(y, predictions, average=SCORES[name][:5])


def ours(name: str, seed: int, recipe="tuned") -> dict:
    data, start = with_split(name, seed), time.perf_counter()
    result = fit(data, recipe, seed=seed, progress=False)
    seconds, test = time.perf_counter() - start, labelled(data).test_mask
    found = (labelled(data).y, result.probabilities, result.predictions)
    return {"score": score(name, *(each[test] for each in found)), "seconds": seconds}


class Peer(torch.nn.Module):
    """``to_hetero(GraphSAGE)``. A type without features gets an embedding that is learnt."""

    def __init__(self, data: HeteroData, outputs: int, layers: int, sparse: bool) -> None:
        super().__init__()
        self.x, self.inputs = {}, torch.nn.ModuleDict()
        for name, store in data.node_items():
            x = store.get("x")
            if x is None:
                self.inputs[name] = torch.nn.Embedding(store.num_nodes, 64)
                torch.nn.init.normal_(self.inputs[name].weight, std=store.num_nodes**-0.5)
            else:
                self.inputs[name] = torch.nn.Linear(x.size(1), 64)
                self.x[name] = x.to_sparse() if sparse and x.count_nonzero() < x.numel() / 10 else x
        self.sage = to_hetero(GraphSAGE(64, 64, layers, outputs, dropout=0.5), data.metadata())

    def forward(self, data: HeteroData) -> dict:
        x = {
            name: self.x[name] @ each.weight.T + each.bias if name in self.x else each.weight
            for name, each in self.inputs.items()
        }
        x = {name: F.dropout(each, 0.5, self.training) for name, each in x.items()}
        return self.sage(x, data.edge_index_dict)


def for_peer(name: str, seed: int) -> HeteroData:
    """Every relation both ways, and no table that only links two others."""
    data = with_split(name, seed)
    if name == "AMiner":
        direct = HeteroData(papers=data["papers"].to_dict())
        for table, other in (("authorship", "author"), ("references", "reference")):
            ends = [data[table, each].edge_index[1] for each in ("papers", other)]
            direct[other].num_nodes = data[other].num_nodes
            direct["papers", table, other].edge_index = torch.stack(ends)
        return ToUndirected()(direct)
    if name == "AMLSim":  # GraphSAGE reads no edge columns, so each transaction is a node.
        x, values = ((each - each.mean(0)) / each.std(0) for each in (data.x, data.edge_attr))
        masks = {key: data[key] for key in ("y", "train_mask", "val_mask", "test_mask")}
        typed = HeteroData(account={"x": x, **masks}, transaction={"x": values})
        for role, accounts in zip(("sender", "receiver"), data.edge_index, strict=True):
            index = torch.stack([torch.arange(data.num_edges), accounts])
            typed["transaction", role, "account"].edge_index = index
        return ToUndirected()(typed)
    if name == "IMDB":  # to_hetero cannot trace a relation whose name is no identifier.
        data = data.clone()
        data["movie", "to", "actor"].edge_index = data["movie", ">actorh", "actor"].edge_index
        del data["movie", ">actorh", "actor"]
    return data


def peer(name: str, seed: int, sparse: bool = True, epochs: int = 300, patience: int = 15) -> dict:
    """``seconds`` is the training up to the best epoch, without any validation."""
    data = for_peer(name, seed)
    torch.manual_seed(seed)
    target, store = resolve_target(data), labelled(data)
    y, train, val = store.y, store.train_mask, store.get("val_mask")
    if val is None:
        val = train & (torch.rand(len(y)) < 0.2)
        train = train & ~val
    layers, decay = PEER_SETTINGS[name]
    model = Peer(data, y.size(1) if y.dim() == 2 else int(y.max()) + 1, layers, sparse)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay)
    loss = F.binary_cross_entropy_with_logits if y.dim() == 2 else F.cross_entropy

    def scored(out, mask, threshold):
        predictions = out.sigmoid() > threshold if y.dim() == 2 else out.argmax(1)
        return score(name, y[mask], out[mask].softmax(1), predictions[mask])

    best, seconds = {"val": -1, "epoch": 0}, 0.0
    for epoch in range(epochs):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(model.train()(data)[target][train], y[train]).backward()
        optimizer.step()
        seconds += time.perf_counter() - start
        with torch.no_grad():
            out = model.eval()(data)[target]
        for threshold in (0.2, 0.3, 0.4, 0.5) if y.dim() == 2 else (None,):
            if (found := scored(out, val, threshold)) > best["val"]:
                test = scored(out, store.test_mask, threshold)
                best = {"val": found, "epoch": epoch, "score": test, "seconds": seconds}
        if epoch >= best["epoch"] + patience:
            break
    return best


def with_embedding(name: str, seed: int, embedding: bool) -> dict:
    fitted = Summarizer.fitted
    with mock.patch.object(Summarizer, "fitted", lambda *a, **_: fitted(*a, embedding=embedding)):
        return ours(name, seed)


MODELS = {  # By suite: the model's name, its graphs and its function.
    "fit": [("fit", SCORES, ours)],
    "peer": [("to_hetero(GraphSAGE)", SCORES, peer)],
    "ppmi": [
        (
            "fit, with the embedding",
            ["DBLP", "IMDB"],
            functools.partial(with_embedding, embedding=True),
        ),
        ("fit, no embedding", ["AMiner"], functools.partial(with_embedding, embedding=False)),
        (
            "fit, no PPMI branch",
            ["AMiner"],
            functools.partial(ours, recipe=Recipe(second_graph=None)),
        ),
    ],
}


def accuracy(suite: str, graphs: list[str]) -> None:
    rows = results.read(f"typed-{suite}")
    done = {(row["graph"], row["model"], int(row["seed"])) for row in rows}
    for model, names, function in MODELS[suite]:
        for name, seed in ((name, seed) for name in names for seed in range(SEEDS)):
            if name in graphs and (name, model, seed) not in done:
                found = round(function(name, seed)["score"], 2)
                rows.append({"graph": name, "model": model, "seed": seed, "score": found})
                results.write(f"typed-{suite}", rows)


def speed() -> None:
    """The whole fit on DBLP, and the peer's training to its best epoch, in turns."""
    rows = results.read("typed-speed")
    ours("DBLP", 0)  # Loads the kernels.
    for seed in range(len(rows), SEEDS):
        times = {"fit": ours("DBLP", seed), "peer": peer("DBLP", seed, sparse=False)}
        times["peer, sparse x"] = peer("DBLP", seed)
        rows.append({"seed": seed} | {k: round(each["seconds"], 2) for k, each in times.items()})
        results.write("typed-speed", rows)


def payments(edges: int) -> HeteroData:
    """Accounts with a time and ten payments each. The receivers include hubs."""
    torch.manual_seed(0)
    size, data = edges // 10, HeteroData()
    data["account"].x, data["account"].time = torch.randn(size, 4), torch.rand(size) + 0.5
    receivers = (torch.rand(edges) ** 4 * size).long()
    store = data["account", "payments", "account"]
    store.edge_index = torch.stack([torch.randint(size, (edges,)), receivers])
    store.edge_attr, store.time = torch.randn(edges, 4), torch.rand(edges).double()
    return data


def summarize(edges: int) -> dict:
    transform, data = SummarizePaths("account", scale=True), payments(edges)
    before, start = measure.reset_peak_memory(), time.perf_counter()
    columns = transform(data).x.size(1)
    seconds, peak = time.perf_counter() - start, measure.peak_memory()
    return {
        "Edges": edges,
        "Columns": columns,
        "Seconds": round(seconds, 1),
        "GB beyond the data": round((peak - before) / 1e9, 2),
        "GB in all": round(peak / 1e9, 2),
    }


def main(arguments: list[str]) -> None:
    graphs = [each for each in arguments if each in SCORES] or list(SCORES)
    for suite in [each for each in arguments if each not in SCORES] or [*MODELS, "speed", "scale"]:
        if suite == "speed":
            speed()
        elif suite == "scale":
            sizes = (10**6, 10**7)
            results.write("typed-scale", [measure.in_fresh_process(summarize, n) for n in sizes])
        else:
            accuracy(suite, graphs)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(sys.argv[1:])
