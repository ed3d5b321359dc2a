"""The PPMI edges among PyG's transforms, batches and samplers."""

import copy
import random
import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import (
    ClusterData,
    ClusterLoader,
    DataLoader,
    GraphSAINTRandomWalkSampler,
    NeighborLoader,
    RandomNodeLoader,
)
from torch_geometric.typing import WITH_TORCH_SPARSE

from pyg_dualgcn import DualGCN, PPMITransform, Recipe, fit
from tests.graphs import close, dense_outputs, planted, random_edges, with_biases

needs_extensions = pytest.mark.skipif(not WITH_TORCH_SPARSE, reason="needs torch_sparse")


@pytest.fixture
def model():
    return with_biases(DualGCN(12, 8, 3)).eval()


class Graphs(InMemoryDataset):
    processed_file_names = "data.pt"

    def __init__(self, root, **options):
        super().__init__(str(root), log=False, **options)
        self.load(self.processed_paths[0])

    def process(self):
        prepare = self.pre_transform or (lambda data: data)
        self.save(
            [prepare(planted(size, seed=size)) for size in (20, 45, 30)], self.processed_paths[0]
        )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("when", ["transform", "pre_transform"])
def test_datasets_and_their_batches(when, model, tmp_path):
    for _ in range(2):  # The second time from disk.
        dataset = Graphs(tmp_path, **{when: T.Compose([T.NormalizeFeatures(), PPMITransform()])})
    batch = next(iter(DataLoader(dataset, batch_size=3)))
    singly = [dense_outputs(model, data) for data in dataset]
    close(model(batch), [torch.cat(branch) for branch in zip(*singly, strict=True)])
    close(model(batch.to_data_list()[1]), singly[1])


def test_transform_treats_each_graph_of_a_batch_alone(model):
    graphs, transform = [planted(size, seed=size) for size in (20, 45, 30)], PPMITransform(top_k=3)
    batch = transform(Batch.from_data_list(graphs))
    close(model(batch), model(Batch.from_data_list([transform(data) for data in graphs])))
    close(model(batch.to_data_list()[2]), model(transform(graphs[2])))


@pytest.mark.parametrize(
    "layout", [torch.sparse_coo, torch.sparse_csr, pytest.param(None, marks=needs_extensions)]
)
@pytest.mark.parametrize("first", [True, False])
def test_adj_t(layout, first, model):
    data = planted(30)
    data.edge_index, data.edge_weight = random_edges(30, 120)
    steps = [T.ToSparseTensor(layout=layout), PPMITransform()]
    converted = T.Compose(steps if first else steps[::-1])(data)
    close(model(converted), model(PPMITransform()(data)))
    close(fit(converted, Recipe(epochs=3)).probabilities, fit(data, Recipe(epochs=3)).probabilities)


SAMPLERS = {
    "random": lambda data, **options: RandomNodeLoader(data, 2),
    "neighbor": lambda data, **options: NeighborLoader(data, [3, 3], batch_size=8, **options),
    "cluster": lambda data, **options: ClusterLoader(ClusterData(data, 4, log=False), batch_size=2),
    "saint": lambda data, **options: GraphSAINTRandomWalkSampler(data, 10, 2, 3, log=False),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "random" else needs_extensions) for n in SAMPLERS]
)
def test_stock_samplers(name, model):
    for batch in SAMPLERS[name](planted()):
        batch = PPMITransform()(batch)
        close(model(batch), dense_outputs(model, batch))
    with pytest.raises(ValueError, match="Apply PPMITransform last"):
        model(next(iter(SAMPLERS[name](PPMITransform()(planted())))))


@needs_extensions
def test_transform_inside_neighbor_loader(model):
    batch = next(iter(SAMPLERS["neighbor"](planted(), transform=PPMITransform())))
    close(model(batch), dense_outputs(model, batch))


def test_missing_ppmi(model):
    mixed = Batch.from_data_list([planted(), PPMITransform()(planted())])
    for data in (planted(), mixed):
        with pytest.raises(ValueError, match="Apply PPMITransform"):
            model(data)


SETTINGS = {
    "plain": {},
    "num_nodes": {"top_k": 1, "walk_length": 1, "self_loops": False},
    "num_edges": {"top_k": 2},
}


def coinciding(what):
    """A graph with as many PPMI entries as nodes or edges, which PyG takes for their attributes."""
    for seed in range(2000):
        data = Data(torch.randn(8, 12), random_edges(8, 20, seed)[0])
        data = PPMITransform(**SETTINGS[what])(data)
        source, target = data.ppmi_edge_index
        if len(source) == getattr(data, what) and (source != target).any():
            return data
    raise AssertionError


GRAPHS = {
    "plain": lambda: PPMITransform()(planted(30)),
    "entries = nodes": lambda: coinciding("num_nodes"),
    "entries = edges": lambda: coinciding("num_edges"),
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize(
    "select", [lambda n: torch.arange(n - 2), lambda n: torch.arange(1, n), torch.randperm]
)
def test_selecting_nodes_is_an_error(graph, select, model):
    data = GRAPHS[graph]()
    data = data.subgraph(select(data.num_nodes))
    for use in (
        model,
        lambda data: fit(data.update({"y": torch.arange(data.num_nodes) % 2}) or data),
    ):
        with pytest.raises(ValueError, match="Apply PPMITransform last"):
            use(data)
    again = PPMITransform()(data)
    close(model(again), dense_outputs(model, again))


EDGE_STEPS = {
    "RandomLinkSplit": lambda data: T.RandomLinkSplit(0.2, 0.2, add_negative_train_samples=False)(
        data
    )[0],
    "GDC": lambda data: T.GDC(sparsification_kwargs={"method": "topk", "k": 3, "dim": 0})(data),
    "edge_subgraph": lambda data: data.edge_subgraph(torch.arange(data.edge_index.size(1) // 2)),
    "reweighted": lambda data: copy.copy(data).update({"edge_weight": torch.rand(data.num_edges)}),
}


@pytest.mark.parametrize("step", EDGE_STEPS)
def test_changing_edges_is_a_warning(step, model):
    with pytest.warns(UserWarning, match="changed since PPMITransform"):
        model(EDGE_STEPS[step](GRAPHS["plain"]()))


HARMLESS = [
    T.AddSelfLoops(),
    T.ToDevice("cpu"),
    T.NormalizeFeatures(),
    T.RandomNodeSplit(num_val=1, num_test=1),
    lambda data: data.clone(),
    lambda data: Batch.from_data_list([data, data]).get_example(1),
]
RISKY = [
    T.LargestConnectedComponents(),
    T.RemoveIsolatedNodes(),
    T.ToUndirected(),
    # TwoHop hands repeated edges to MKL's sparse product, which can crash the process.
    T.Compose([T.RemoveDuplicatedEdges(), T.TwoHop()]),
    T.VirtualNode(),
    T.RemoveDuplicatedEdges(),
    *EDGE_STEPS.values(),
    lambda data: data.subgraph(torch.randperm(data.num_nodes)),
    lambda data: data.subgraph(torch.rand(data.num_nodes) < 0.8),
]


@pytest.mark.parametrize("step", HARMLESS)
def test_harmless_steps_raise_nothing(step, model):
    data = step(GRAPHS["plain"]())
    close(model(data), dense_outputs(model, data))


def test_no_chain_of_steps_is_silently_wrong(model):
    choose, outcomes = random.Random(0), {"right": 0, "told": 0}
    graphs = [build() for build in GRAPHS.values()]
    settings = list(SETTINGS.values())
    for _ in range(400):
        which = choose.randrange(3)
        data = graphs[which].clone()
        try:
            for step in choose.choices(HARMLESS + RISKY, k=choose.randint(1, 3)):
                data = step(data)
        except (IndexError, RuntimeError, ValueError, AssertionError):  # PyG itself refused.
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)
                out = model(data)
        except (ValueError, UserWarning):
            outcomes["told"] += 1
            continue
        # Loops are not part of the check: PPMITransform adds them as AddSelfLoops does.
        fresh = PPMITransform(**settings[which])(graphs[which])
        assert torch.equal(data.ppmi_edge_index, fresh.ppmi_edge_index)
        assert links(data) == links(fresh)
        close(out.ppmi, dense_outputs(model, fresh.update({"x": data.x}))[1])
        outcomes["right"] += 1
    assert min(outcomes.values()) > 40


def links(data):
    return {(source, target) for source, target in data.edge_index.t().tolist() if source != target}


def test_several_graphs_in_any_order(model, path):
    graphs = [PPMITransform()(planted(30, seed=seed)) for seed in range(3)]
    for turn in (0, 1, 0, 2, 2, 1):
        close(model(graphs[turn]), dense_outputs(model, graphs[turn]))
