"""The layers and the transform on several types of node, in the user's own model."""

import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, HeteroData
from torch_geometric.loader import NeighborLoader
from torch_geometric.typing import WITH_PYG_LIB

from pyg_dualgcn import DualGCN, GCNConv, PPMIConv, PPMITransform, compute_ppmi, ppmi_of
from tests.graphs import close, dense, normalized, planted, with_biases
from tests.pipelines.test_torch import IS_PYG_2_6
from tests.transforms.ppmi.definition import plain_ppmi

WRITES, WRITTEN = ("author", "writes", "paper"), ("paper", "by", "author")
PPMI = ("author", "ppmi", "author")


def links(sources, targets, count=70):
    """With repeats, and with no edge at the last node of either side."""
    index = torch.stack([torch.randint(size - 1, (count,)) for size in (sources, targets)])
    return index, torch.rand(count) + 0.5


def matrix_of(index, weight, sources, targets):
    return dense(index, weight, max(sources, targets))[:targets, :sources]


def formula(conv, x, matrix):
    rows, columns = (torch.where(d > 0, d**-0.5, 0) for d in (matrix.sum(1), matrix.sum(0)))
    return rows[:, None] * matrix * columns @ x @ conv.lin.weight.t() + conv.bias


STEPS = {
    "none": lambda data: data.clone(),
    "link split": lambda data: T.RandomLinkSplit(edge_types=WRITES, rev_edge_types=WRITTEN)(data)[
        0
    ],
    "subgraph": lambda data: data.subgraph({"paper": torch.arange(20)}),
    "undirected": T.ToUndirected(),
    "loops": T.AddSelfLoops(),
    "adj_t": T.ToSparseTensor(layout=torch.sparse_csr),
    "batch": lambda data: Batch.from_data_list([data, data]),
}


def library(authors=20, papers=30):
    data = HeteroData()
    data["paper"].x, data["author"].x = torch.randn(papers, 6), torch.randn(authors, 4)
    data["author"].y = torch.arange(authors) % 2
    data[WRITES].edge_index = links(authors, papers)[0].unique(dim=1).contiguous()
    data[WRITTEN].edge_index = data[WRITES].edge_index.flip(0)
    return data


@pytest.mark.parametrize(("sources", "targets"), [(9, 14), (14, 9), (9, 9), (1300, 1100)])
@pytest.mark.parametrize("form", ["list", "EdgeIndex", "CSR", "reversed", "hooked", "learnt"])
def test_a_pair_equals_the_dense_formula(sources, targets, form, path):
    index, weight = links(sources, targets, 5 * sources)
    x, others = torch.randn(sources, 32, requires_grad=True), torch.randn(targets, 3)
    matrix = matrix_of(index, weight, sources, targets)
    flow = "target_to_source" if form == "reversed" else "source_to_target"
    widths = (3, 32) if form == "reversed" else (32, 3)
    conv = with_biases(GCNConv(widths, 32, add_self_loops=False, flow=flow))
    if form == "hooked":
        conv.register_message_forward_hook(lambda *_: None)
    arguments = {
        "EdgeIndex": ((x, others), EdgeIndex(index, sparse_size=(sources, targets)), weight),
        "CSR": ((x, others), matrix.to_sparse_csr()),
        "reversed": ((others, x), index.flip(0), weight),
        "learnt": ((x, others), index, weight.clone().requires_grad_()),
    }.get(form, ((x, others), index, weight))
    outputs, grad = (conv(*arguments), formula(conv, x, matrix)), torch.randn(targets, 32)
    close(*([out, *torch.autograd.grad(out, [x, *conv.parameters()], grad)] for out in outputs))


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("aggr", ["add", "max"])
def test_an_unnormalised_pair_equals_pyg(flow, aggr):
    (index, weight), x = links(9, 14), (torch.randn(9, 4), torch.randn(14, 4))
    conv = GCNConv(4, 3, normalize=False, flow=flow, aggr=aggr)
    expected = pyg.SimpleConv(aggr)(tuple(map(conv.lin, x)), index, weight)
    if flow == "target_to_source":
        x, index = x[::-1], index.flip(0)
    close(conv(x, index, weight), expected)


def test_a_pair_with_sparse_features_and_lazy_sizes(path):
    x, (index, weight) = planted(300, features=130, sparse=True).x, links(300, 40, 500)
    conv = GCNConv((-1, -1), 5, add_self_loops=False)
    out = conv((x, torch.empty(40, 0)), index, weight)
    close(out, formula(conv, x, matrix_of(index, weight, 300, 40)))


def test_bad_pairs_are_refused():
    (index, _), x = links(9, 14), (torch.randn(9, 4), torch.randn(14, 4))
    with pytest.raises(ValueError, match="add_self_loops=False"):
        GCNConv(4, 3)(x, index)
    with pytest.raises(ValueError, match=r"node id .* 9 nodes"):
        GCNConv(4, 3, add_self_loops=False)(x, index.flip(0))
    with pytest.raises(TypeError, match="num_targets"):
        GCNConv(4, 3, add_self_loops=False)((x[0], None), index)


class OneLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv((-1, -1), 3, add_self_loops=False)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


@pytest.mark.skipif(IS_PYG_2_6, reason="PyG 2.6 cannot trace any layer on torch 2.7")
def test_to_hetero():
    data = library()
    model = pyg.to_hetero(OneLayer(), data.metadata())
    out = model(data.x_dict, data.edge_index_dict)
    matrix = matrix_of(data[WRITES].edge_index, None, 20, 30)
    close(out["paper"], formula(model.conv["__".join(WRITES)], data["author"].x, matrix))
    close(out["author"], formula(model.conv["__".join(WRITTEN)], data["paper"].x, matrix.t()))
    for whole in (DualGCN(4, 4, 2), DualGCN(4, 4, 2).local_branch()):
        with pytest.raises(TypeError, match=r"fit.*SummarizePaths"):
            pyg.to_hetero(whole, data.metadata())


def test_the_model_names_what_takes_several_types():
    data, model = library(), DualGCN(4, 4, 2)
    for arguments in [(data,), (data.x_dict, data.edge_index_dict)]:
        with pytest.raises(TypeError, match=r"fit.*SummarizePaths"):
            model(*arguments)


@pytest.mark.filterwarnings("ignore:There exist node types")
def test_both_layers_in_a_hetero_conv(path):
    data = PPMITransform()(library())
    local, ppmi = GCNConv((-1, -1), 3, add_self_loops=False), PPMIConv(-1, 3)
    conv = pyg.HeteroConv({WRITTEN: local, PPMI: ppmi})
    out = conv(data.x_dict, data.edge_index_dict, edge_weight_dict=data.edge_weight_dict)
    near = formula(local, data["paper"].x, matrix_of(data[WRITTEN].edge_index, None, 30, 20))
    close(out["author"], near + normalized(relation(data)) @ ppmi.lin(data["author"].x))
    close(conv(data.x_dict, data.edge_index_dict, data.edge_weight_dict), out)


def relation(data, name="author"):
    store = data[name, "ppmi", name]
    return dense(store.edge_index, store.edge_weight, data[name].num_nodes)


@pytest.mark.parametrize("length", [2, 4])
def test_the_relation_is_a_block_of_the_whole_graphs_ppmi(length):
    data, transform = library(), PPMITransform(length, top_k=None, node_types=["paper", "author"])
    whole = plain_ppmi(dense(data.to_homogeneous().edge_index, None, 50), length).float()
    del data[WRITTEN]  # Walks go both ways anyhow.
    for done in (transform(data), transform(transform(data))):
        close([relation(done, "paper"), relation(done)], [whole[:30, :30], whole[30:, 30:]])
    assert data.edge_types == [WRITES]
    assert PPMITransform()(data).edge_types == [WRITES, PPMI]


@pytest.mark.parametrize("walks", [None, 20])
def test_top_k_counts_nodes_of_the_same_type(walks):
    data = library()
    edges = data.to_homogeneous().edge_index
    block = dense(*compute_ppmi(edges, None, 50, top_k=None, num_walks=walks), 50)[30:, 30:]
    kept = relation(PPMITransform(top_k=2, num_walks=walks)(data))
    close(kept.topk(2).values, block.topk(2).values)
    assert kept.count_nonzero() < block.count_nonzero()


def test_the_relation_survives_batching_and_subgraph():
    graphs = [library(), library(7, 12)]
    done = [PPMITransform()(graph) for graph in graphs]
    for batch in (Batch.from_data_list(done), PPMITransform()(Batch.from_data_list(graphs))):
        close(relation(batch), torch.block_diag(*map(relation, done)))
        close(relation(batch[1]), relation(done[1]))
    chosen = torch.tensor([11, 2, 5, 7, 3])
    close(relation(done[0].subgraph({"author": chosen})), relation(done[0])[chosen][:, chosen])


@pytest.mark.skipif(not WITH_PYG_LIB, reason="needs pyg-lib")
def test_the_relation_survives_neighbor_loader():
    data = PPMITransform()(library())
    batch = next(iter(NeighborLoader(data, [-1], input_nodes="author", batch_size=4)))
    close(relation(batch)[:4], relation(data)[:4][:, batch["author"].n_id])


@pytest.mark.parametrize("step", STEPS)
def test_ppmi_of_follows_the_present_edges(step):
    transform, before = PPMITransform(4, top_k=3), library()
    data = STEPS[step](transform(before))
    close(dense(*ppmi_of(data, "author"), data["author"].num_nodes), relation(transform(data)))
    assert (ppmi_of(data, "author")[0] is data[PPMI].get("edge_index")) == (step == "none")


def test_ppmi_of_a_relation_that_the_transform_did_not_make():
    data = library()
    close(dense(*ppmi_of(data, "author"), 20), relation(PPMITransform()(data)))
    data[PPMI].edge_index = links(20, 20)[0]
    assert ppmi_of(data, "author")[0] is data[PPMI].edge_index
    with pytest.raises(ValueError, match=r"\['paper', 'author'\]"):
        ppmi_of(data)


def test_the_transform_names_what_is_wrong():
    data = library()
    with pytest.raises(ValueError, match=r"\['paper', 'author'\].*'autor'"):
        PPMITransform(node_types="autor")(data)
    with pytest.raises(ValueError, match="HeteroData"):
        PPMITransform(node_types="author")(planted())
    del data["author"].y
    with pytest.raises(ValueError, match="node_types="):
        PPMITransform()(data)
    data[WRITES].edge_index[0, 0] = 25
    with pytest.raises(ValueError, match=r"'writes'.*node id 25"):
        PPMITransform(node_types="author")(data)
