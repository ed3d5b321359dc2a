import pytest
import torch
from torch_geometric.data import Data

from pyg_dualgcn import (
    DualGCN,
    DualNeighborLoader,
    GCNConv,
    PPMIConv,
    PPMITransform,
    Recipe,
    compute_ppmi,
    dual_loss,
    fit,
    predict,
)
from tests.graphs import PATH, close

NAN, INF = float("nan"), float("inf")
QUICK = Recipe(epochs=2)


def graph(**changes):
    fields = {"x": torch.eye(3), "edge_index": PATH, "y": torch.tensor([0, 1, 0])}
    return Data(**fields | changes)


READS_X = {
    "GCNConv": lambda d: GCNConv(3, 2)(d.x, d.edge_index, d.edge_weight),
    "PPMIConv": lambda d: PPMIConv(3, 2)(d.x, d.edge_index, d.edge_weight),
    "DualGCN": lambda d: DualGCN(3, 4, 2)(d.x, d.edge_index, PATH, None, d.edge_weight).local,
    "fit": lambda d: fit(d, QUICK).probabilities,
    "batches": lambda d: fit(d, QUICK, batch_size=2).probabilities,
    "predict": lambda d: predict(DualGCN(3, 4, 2), d),
}
READS_EDGES = READS_X | {
    "compute_ppmi": lambda d: compute_ppmi(d.edge_index, d.edge_weight, 3)[1],
    "transform": lambda d: PPMITransform()(d).ppmi_edge_weight,
}
MALFORMED = torch.sparse_csr_tensor([0, 1, 1, 1], [8369], [1.0], (3, 3), check_invariants=False)


@pytest.mark.parametrize("reader", READS_EDGES)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edge_weight": torch.tensor([-2.0, -2, 1, 1])}, r"edge_weight\[0\] is -2"),
        ({"edge_weight": torch.tensor([1, NAN, 1, 1])}, r"edge_weight\[1\] is nan"),
        ({"edge_weight": torch.tensor([1, 1, INF, 1])}, r"edge_weight\[2\] is inf"),
        ({"edge_weight": torch.ones(3)}, r"edge_weight.*\[4\]"),
        ({"edge_weight": [1, 1, 1, 1]}, "edge_weight.*list"),
        ({"edge_index": torch.tensor([[0], [8369]])}, "node id 8369"),
        ({"edge_index": torch.tensor([[-1], [0]])}, "node id -1"),
        ({"edge_index": PATH.float()}, "edge_index.*float32"),
        ({"edge_index": PATH.t()}, r"\[4, 2\].*\.t\(\)"),
        ({"edge_index": PATH.numpy()}, "edge_index.*ndarray"),
        ({"edge_index": MALFORMED}, "8369"),
    ],
)
def test_bad_edges(reader, changes, message, path):
    with pytest.raises((ValueError, TypeError), match=message):
        READS_EDGES[reader](graph(**changes))


@pytest.mark.parametrize("reader", READS_X)
@pytest.mark.parametrize("value", [NAN, INF, -INF])
@pytest.mark.parametrize("sparse", [False, True])
def test_bad_features(reader, value, sparse, path):
    x = torch.eye(3)
    x[1, 2] = value
    with pytest.raises(ValueError, match=rf"x\[1, 2\] is {value}"):
        READS_X[reader](graph(x=x.to_sparse() if sparse else x))


@pytest.mark.parametrize("reader", READS_EDGES)
@pytest.mark.parametrize("dtype", [torch.int64, torch.float64, torch.float16])
def test_other_dtypes_are_accepted(reader, dtype, path):
    weight, outputs = torch.tensor([2.0, 2, 1, 1]), []
    for data in (
        graph(edge_weight=weight),
        graph(edge_index=PATH.int(), edge_weight=weight.to(dtype)),
    ):
        torch.manual_seed(0)
        outputs.append(READS_EDGES[reader](data))
    close(*outputs)


@pytest.mark.parametrize(
    ("y", "mask", "message"),
    [
        ([0.0, 1.0, 0.0], [True] * 3, "Regression"),
        ([[0, 2], [1, 1], [1, 0]], [True] * 3, "Multi-label"),
        ([0, -7, 0], [True] * 3, "label -7"),
        ([0, 10**12, 0], [True] * 3, "label 1000000000000"),
        ([0, 1, 0], [True] * 2, r"shape \[3\]"),
        ([0, 1, 0], [5], "node id 5"),
        ([0, 1, 0], [1, 0, 1], r"\.bool\(\)"),
    ],
)
def test_bad_labels(y, mask, message, path):
    data = PPMITransform()(graph(y=torch.tensor(y), train_mask=torch.tensor(mask)))
    with pytest.raises((ValueError, TypeError), match=message):
        dual_loss(DualGCN(3, 4, 2)(data), data.y, data.train_mask, 1.0)
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data, QUICK)


@pytest.mark.parametrize("reader", [DualGCN(3, 4, 2), DualNeighborLoader])
def test_heterogeneous_graphs_are_refused(reader):
    with pytest.raises(TypeError, match="SummarizePaths"):
        reader(graph().to_heterogeneous())


def test_wrong_width_and_dtype():
    with pytest.raises(ValueError, match="in_channels=3"):
        GCNConv(4, 2)(torch.eye(3), PATH)
    with pytest.raises(TypeError, match="float64"):
        GCNConv(3, 2)(torch.eye(3).double(), PATH)


@pytest.mark.parametrize(
    "change",
    [{"epochs": 0}, {"dropout": 1}, {"hops": 3}, {"second_graph": "x"}, {"weight_decay": "no"}],
)
def test_bad_recipes(change):
    with pytest.raises((ValueError, TypeError), match=next(iter(change))):
        Recipe(**change)
    with pytest.raises(ValueError, match="'dualgcn'"):
        fit(graph(), "dual")
