"""The PPMI edges among PyG's transforms, batches and samplers."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import (
    ClusterData,
    ClusterLoader,
    DataLoader,
    GraphSAINTRandomWalkSampler,
    LinkNeighborLoader,
    NeighborLoader,
    RandomNodeLoader,
    ShaDowKHopSampler,
)
from torch_geometric.nn import SAGEConv
from torch_geometric.typing import WITH_TORCH_SPARSE
from torch_geometric.utils import dense_to_sparse, dropout_edge, subgraph, to_undirected

from pyg_dualgcn import (
    DualGCN,
    DualNeighborLoader,
    PPMITransform,
    Recipe,
    compute_ppmi,
    dual_loss,
    fit,
    open_graph,
    ppmi_of,
    store_graph,
)
from pyg_dualgcn._backend.ops.edges import adjacency_of, read_edges
from tests.graphs import close, dense, dense_outputs, planted, random_edges, with_biases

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


@pytest.mark.parametrize("options", [{"top_k": 3}, {"row_budget": 90}, {"num_walks": 4, "seed": 3}])
def test_a_batch_has_the_ppmi_of_each_graph_in_any_order_of_nodes(options):
    graphs = [planted(size, seed=size) for size in (8, 45, 9, 30)] + [complete(4), complete(1)]
    graphs, transform = (
        [Data(edge_index=g.edge_index, x=g.x) for g in graphs],
        PPMITransform(**options),
    )
    batch = Batch.from_data_list(graphs)
    expected = torch.block_diag(*(matrix(transform(graph)) for graph in graphs))
    close(matrix(transform(batch)), expected)
    in_turns = (torch.arange(batch.num_nodes) - batch.ptr[batch.batch]).argsort(stable=True)
    close(matrix(transform(batch).subgraph(in_turns)), expected[in_turns][:, in_turns])


def matrix(data):
    return dense(*ppmi_of(data), data.num_nodes)


def afresh(data, **settings):
    """From the present edges alone, and for a batch graph by graph."""
    index, weight = read_edges(*adjacency_of(data), data.num_nodes)
    parts = data.batch if isinstance(data, Batch) else torch.zeros(data.num_nodes)
    whole = torch.zeros(data.num_nodes, data.num_nodes)
    for part in parts.unique():
        nodes = (parts == part).nonzero()[:, 0]
        edges = subgraph(nodes, index, weight, relabel_nodes=True, num_nodes=data.num_nodes)
        whole[nodes[:, None], nodes] = dense(
            *compute_ppmi(*edges, len(nodes), **settings), len(nodes)
        )
    return whole


def complete(size):
    return Data(torch.randn(size, 12), (1 - torch.eye(size)).nonzero().t().contiguous())


def changed(data, **attributes):
    return copy.copy(data).update(attributes)


def first(loader):
    return next(iter(loader))


def link_split(data):
    return T.RandomLinkSplit(0.2, 0.2, is_undirected=True)(data)[0]


def diffused(data):
    data = T.GDC(sparsification_kwargs={"method": "topk", "k": 3, "dim": 0})(data)
    return changed(data, edge_weight=data.edge_attr)


STEPS = {
    "AddLaplacianEigenvectorPE": T.AddLaplacianEigenvectorPE(2),
    "AddRandomWalkPE": T.AddRandomWalkPE(2),
    "AddRemainingSelfLoops": T.AddRemainingSelfLoops(),
    "AddSelfLoops": T.AddSelfLoops(),
    "AddSelfLoops twice": T.Compose([T.AddSelfLoops(), T.AddSelfLoops()]),
    "FeaturePropagation": lambda data: T.FeaturePropagation(data.x > 1.2)(data),
    "GCNNorm": T.GCNNorm(),
    "GDC": diffused,
    "HalfHop": T.HalfHop(),
    "IndexToMask": T.Compose([T.MaskToIndex(), T.IndexToMask()]),
    "LargestConnectedComponents": T.LargestConnectedComponents(),
    "NormalizeFeatures": T.NormalizeFeatures(),
    "Pad": lambda data: T.Pad(data.num_nodes + 3)(data),
    "RandomLinkSplit": link_split,
    "RandomNodeSplit": T.RandomNodeSplit(num_val=1, num_test=1),
    "RemoveDuplicatedEdges": T.RemoveDuplicatedEdges(),
    "RemoveIsolatedNodes": T.RemoveIsolatedNodes(),
    "RemoveSelfLoops": T.RemoveSelfLoops(),
    "SIGN": T.SIGN(1),
    "ToDevice": T.ToDevice("cpu"),
    "ToSparseTensor": T.ToSparseTensor(layout=torch.sparse_csr),
    "ToUndirected": T.ToUndirected(),
    # TwoHop hands repeated edges to MKL's sparse product, which can crash the process.
    "TwoHop": T.Compose([T.RemoveDuplicatedEdges(), T.TwoHop()]),
    "VirtualNode": T.VirtualNode(),
    "clone": lambda data: data.clone(),
    "coalesce": lambda data: data.coalesce(),
    "sort": lambda data: data.sort(sort_by_row=False),
    "drop edges": lambda data: changed(data, edge_index=dropout_edge(data.edge_index)[0]),
    "edge_subgraph": lambda data: data.edge_subgraph(torch.arange(data.edge_index.size(1) // 2)),
    "reweigh": lambda data: changed(data, edge_weight=1 + torch.rand(data.num_edges) / 999),
    "permute": lambda data: data.subgraph(torch.randperm(data.num_nodes)),
    "subgraph": lambda data: data.subgraph(torch.rand(data.num_nodes) < 0.8),
    "drop the last node": lambda data: data.subgraph(torch.arange(data.num_nodes - 1)),
    "batch": lambda data: Batch.from_data_list([data, data]),
    "batch and part": lambda data: Batch.from_data_list([data, data]).get_example(1),
    "DataLoader": lambda data: first(DataLoader([data] * 2, 2, num_workers=1)),
    "RandomNodeLoader": lambda data: first(RandomNodeLoader(data, 2)),
}
SAMPLERS = {
    "NeighborLoader": lambda data: first(NeighborLoader(data, [3, 3], batch_size=8)),
    "NeighborLoader, adj_t": lambda data: first(
        NeighborLoader(T.ToSparseTensor()(data), [3, 3], batch_size=8)
    ),
    "NeighborLoader, transform": lambda data: first(
        NeighborLoader(data, [3], batch_size=8, transform=T.ToUndirected())
    ),
    "LinkNeighborLoader": lambda data: first(LinkNeighborLoader(data, [3], batch_size=8)),
    "ClusterLoader": lambda data: first(
        ClusterLoader(ClusterData(data, 4, log=False), batch_size=2)
    ),
    "GraphSAINT": lambda data: first(GraphSAINTRandomWalkSampler(data, 10, 2, 3, log=False)),
    "ShaDow": lambda data: first(ShaDowKHopSampler(data, 2, 3, batch_size=4)),
    "SparseTensor": T.ToSparseTensor(),
}
SETTINGS = {"walk_length": 3, "top_k": 4}


@pytest.mark.filterwarnings("error:.*(PPMI|ppmi)")
@pytest.mark.parametrize(
    "name", [*STEPS, *(pytest.param(name, marks=needs_extensions) for name in SAMPLERS)]
)
def test_any_step_may_follow_the_transform(name, model):
    data = planted(40)
    data.edge_index = data.edge_index[:, (data.edge_index != 39).all(0)]
    data = (STEPS | SAMPLERS)[name](PPMITransform(**SETTINGS)(data))
    expected = afresh(data, **SETTINGS)
    close(matrix(data), expected)
    by_hand = dense_to_sparse(expected.t())
    close(model(data), model(data.x, adjacency_of(data)[0], *by_hand, data.edge_weight))


def test_any_chain_of_steps_may_follow_it():
    choose, compared = random.Random(0), 0
    steps = [step for name, step in STEPS.items() if name not in ("DataLoader", "VirtualNode")]
    for seed in range(150):
        chain, plain = choose.choices(steps, k=3), planted(choose.randint(6, 20), seed=seed)
        try:
            torch.manual_seed(seed)
            expected = afresh(T.Compose(chain)(plain.clone()), **SETTINGS)
        except Exception:  # PyG refuses many chains, and some leave its own attributes at odds.
            continue
        torch.manual_seed(seed)
        close(matrix(T.Compose(chain)(PPMITransform(**SETTINGS)(plain))), expected)
        compared += 1
    assert compared > 80


def test_unchanged_edges_use_the_stored_graph():
    data = PPMITransform()(planted())
    for step in ("NormalizeFeatures", "ToSparseTensor", "sort", "batch", "batch and part"):
        after = STEPS[step](data)
        assert ppmi_of(after)[0] is after.ppmi_edge_index
    data = link_split(data)
    assert ppmi_of(data)[0] is ppmi_of(data)[0]


def test_held_out_links_reach_nothing(model):
    data = planted().update({"val_mask": torch.zeros(90, dtype=torch.bool)})
    train = link_split(PPMITransform()(data))
    alone = Data(data.x, train.edge_index, y=data.y, train_mask=data.train_mask)
    close(model(train), model(alone))
    close(*(fit(each, Recipe(epochs=3)).probabilities for each in (train, alone)))
    close(*(model(first(DualNeighborLoader(each, [-1, -1]))) for each in (train, alone)))


def test_a_stored_graph_holds_the_ppmi_of_its_edges(tmp_path):
    store_graph(link_split(PPMITransform(**SETTINGS)(planted())), tmp_path)
    data = open_graph(tmp_path)
    assert ppmi_of(data)[0] is data.ppmi_edge_index
    close(matrix(data), afresh(data, **SETTINGS))


def test_without_the_transform_the_model_builds_ppmi(model):
    data, mixed = planted(), [planted(), PPMITransform()(planted(30))]
    close(model(data), dense_outputs(model, PPMITransform()(data)))
    close(model(Batch.from_data_list(mixed)).ppmi, torch.cat([model(each).ppmi for each in mixed]))
    model.ppmi = PPMITransform(**SETTINGS)
    close(model(data), dense_outputs(model, model.ppmi(data)))
    close(model(PPMITransform()(data)), dense_outputs(model, PPMITransform()(data)))
    assert "ppmi_edge_index" not in data


def test_edges_attached_by_hand_are_left_alone():
    index, weight = random_edges(90, 300)
    by_hand = {"ppmi_edge_index": index, "ppmi_edge_weight": weight}
    for data in (
        link_split(changed(planted(), **by_hand)),
        changed(PPMITransform()(planted()), **by_hand),
    ):
        close(ppmi_of(data), (index, weight), 0)


def test_pyg_never_takes_ppmi_for_attributes_of_nodes_or_edges():
    padded, model = 0, DualGCN(12, 4, 3, conv=SAGEConv).eval()
    for seed in range(120):
        index = random_edges(5, 3 + seed % 14, seed)[0]
        plain = Data(torch.randn(5, 12), to_undirected(index))
        data = PPMITransform()(plain)
        padded += not data.ppmi_edge_weight.all()
        close(model(data), model(plain))
        for steps in (
            [T.ToUndirected()],
            [STEPS["ToSparseTensor"]],
            [T.AddSelfLoops(), T.ToUndirected()],
        ):
            after = T.Compose(steps)(data.clone())
            close(matrix(after), afresh(after))
    assert padded > 10


def test_num_edges_counts_the_ordinary_edges():
    data, steps = planted(), [PPMITransform(), STEPS["ToSparseTensor"]]
    assert (
        T.Compose(steps)(data).num_edges == T.Compose(steps[::-1])(data).num_edges == data.num_edges
    )


def test_weights_that_gdc_leaves_in_edge_attr_are_not_ignored(model):
    data = diffused(planted())
    expected = model(data.x, data.edge_index, data.edge_attr)
    close(model(data).local, expected)
    del data.edge_weight
    for use in (model, DualNeighborLoader):
        with pytest.raises(ValueError, match=r"edge_weight = data\.edge_attr"):
            use(data)
    data.edge_attr = data.edge_attr.unsqueeze(1)
    close(model(data).local, model(data.x, data.edge_index))


@pytest.mark.filterwarnings("error")
def test_small_dense_graphs_train_as_a_gcn(path):
    model, y, mask = DualGCN(12, 8, 3), torch.arange(4) % 3, torch.arange(4)
    out = model(PPMITransform()(complete(4)))
    losses = dual_loss(out, y, mask, 9.0, supervise_both=True), F.cross_entropy(out.local, y)
    close(*(torch.autograd.grad(each, model.parameters(), retain_graph=True) for each in losses))
    batch = Batch.from_data_list([complete(4), Data(planted().x, planted().edge_index)])
    local, ppmi = model(batch)
    assert torch.equal(local[:4], ppmi[:4]) and (local[4:] != ppmi[4:]).any(1).all()


def test_several_graphs_in_any_order(model, path):
    graphs = [PPMITransform()(planted(30, seed=seed)) for seed in range(3)]
    for turn in (0, 1, 0, 2, 2, 1):
        close(model(graphs[turn]), dense_outputs(model, graphs[turn]))
