import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric import EdgeIndex
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

from pyg_dualgcn import DualGCN, GCNConv, PPMIConv, PPMITransform, compute_ppmi
from tests.graphs import PATH, close, dense, normalized, planted, random_edges, with_biases


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True},
        {"add_self_loops": False},
        {"normalize": False},
        {"bias": False},
        {"flow": "target_to_source"},
        {"aggr": "mean"},
        {"aggr": "max"},
    ],
)
@pytest.mark.parametrize("shape", [(20, 5), (2, 20, 5)])
def test_equals_pyg(options, shape, path):
    index, weight = random_edges(20, 90)
    theirs, ours = with_biases(pyg.GCNConv(5, 7, **options)), GCNConv(5, 7, **options)
    ours.load_state_dict(theirs.state_dict())
    x, grad = torch.randn(shape, requires_grad=True), torch.randn(*shape[:-1], 7)
    results = []
    for conv in (ours, theirs):
        out = conv(x, index, weight)
        results.append([out, *torch.autograd.grad(out, [x, *conv.parameters()], grad)])
    close(*results)


@pytest.mark.parametrize(("layer", "loop"), [(GCNConv, 1.0), (PPMIConv, 0.0)])
@pytest.mark.parametrize("sparse", [None, torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_equals_the_dense_formula(layer, loop, sparse, path):
    (index, weight), x, conv = random_edges(20, 30), torch.randn(20, 5), layer(-1, 3)
    conv(sparse(x) if sparse else x, index, weight)
    out = with_biases(conv)(sparse(x) if sparse else x, index, weight)
    assert set(conv.state_dict()) == {"lin.weight", "bias"}
    close(out, normalized(dense(index, weight, 20), loop) @ conv.lin(x) + conv.bias)


FORMS = {
    "EdgeIndex": lambda i, w, n: (EdgeIndex(i, sparse_size=(n, n)), w),
    "int32": lambda i, w, n: (i.int(), w.double()),
    "COO": lambda i, w, n: (dense(i, w, n).to_sparse(), None),
    "uncoalesced": lambda i, w, n: (
        torch.sparse_coo_tensor(i.flip(0).repeat(1, 2), w.repeat(2) / 2, (n, n)),
        None,
    ),
    "CSR": lambda i, w, n: (dense(i, w, n).to_sparse_csr(), None),
    "CSC": lambda i, w, n: (dense(i, w, n).to_sparse_csc(), None),
    "SparseTensor": lambda i, w, n: (SparseTensor.from_dense(dense(i, w, n)), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_adjacency_form_agrees(form, path):
    if form == "SparseTensor" and not WITH_TORCH_SPARSE:
        pytest.skip("needs torch_sparse")
    (index, weight), x = random_edges(20, 90), torch.randn(20, 5)
    other = FORMS[form](index, weight, 20)
    for conv in (GCNConv(5, 3), GCNConv(5, 3, improved=True), PPMIConv(5, 3)):
        close(conv(x, *other), conv(x, index, weight))
    ppmi = compute_ppmi(index, weight)
    close(compute_ppmi(*other), ppmi)
    model = DualGCN(5, 4, 3).eval()
    close(model(x, other[0], *FORMS[form](*ppmi, 20), other[1]), model(x, index, *ppmi, weight))


def test_cached_follows_the_graph_and_the_dtype(path):
    conv, x = GCNConv(4, 2, cached=True), torch.randn(3, 4)
    with torch.inference_mode():
        conv(x, PATH)
    conv(x, PATH).sum().backward()
    close(conv(x, PATH[:, :1]), normalized(dense(PATH[:, :1], None, 3), 1.0) @ conv.lin(x))
    assert conv.double()(x.double(), PATH).dtype == torch.float64


def test_improved_needs_no_weights(path):
    conv, x = GCNConv(4, 2, improved=True), torch.randn(3, 4)
    close(conv(x, PATH), normalized(dense(PATH, None, 3), 2.0) @ conv.lin(x))


def test_weights_beside_a_sparse_adjacency_are_refused():
    with pytest.raises(ValueError, match="edge_weight"):
        GCNConv(4, 2)(torch.randn(3, 4), dense(PATH, None, 3).to_sparse(), torch.ones(4))


@pytest.mark.parametrize("layer", [GCNConv, PPMIConv])
def test_first_and_second_derivatives(layer):
    index, weight = random_edges(6, 15)
    conv, x = layer(3, 2).double(), torch.randn(6, 3, dtype=torch.float64, requires_grad=True)
    for inputs in ((x, weight.double()), (x, weight.double().requires_grad_())):
        for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            assert check(lambda x, w: conv(x, index, w).square(), inputs)


def test_zero_degree_has_a_finite_gradient():
    weight = torch.tensor([0.0, 0.0, 1.0, 1.0], requires_grad=True)
    PPMIConv(4, 2)(torch.randn(3, 4), PATH, weight).sum().backward()
    assert weight.grad.isfinite().all()


def test_hooks_and_subclasses_are_honoured():
    class Doubled(GCNConv):
        def message(self, x_j, edge_weight):
            return 2 * edge_weight.view(-1, 1) * x_j

    data = PPMITransform()(planted())
    plain, doubled = GCNConv(12, 2), Doubled(12, 2)
    doubled.load_state_dict(plain.state_dict())
    expected = 2 * plain(data.x, data.edge_index)
    close(doubled(data.x, data.edge_index), expected)
    plain.register_message_forward_hook(lambda module, inputs, out: 2 * out)
    close(plain(data.x, data.edge_index), expected)
