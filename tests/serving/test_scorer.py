import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv, TAGConv

from pyg_dualgcn import DualGCN, Recipe, Scorer, load, predict
from pyg_dualgcn._backend.extras import is_installed
from pyg_dualgcn.serving.models import outputs
from pyg_dualgcn.serving.passes import StoredPass
from pyg_dualgcn.training.candidates.columns import NodeColumns
from pyg_dualgcn.training.candidates.constant import ConstantModel
from pyg_dualgcn.training.candidates.linear import LinearModel
from pyg_dualgcn.training.candidates.propagation import PropagationModel
from pyg_dualgcn.training.candidates.registry import SIMPLE, predictor_of
from pyg_dualgcn.training.network.input_steps import Embedding, KnownLabels
from pyg_dualgcn.training.prediction.pipeline import Pipeline
from tests.graphs import ROOT, close, dense, planted, with_biases, without
from tests.serving.models import both_ways, grown, trained, with_columns
from tests.training.baselines import fit_baselines

FIXTURES = ROOT / "tests" / "fixtures"
WITH_FEATURES = ["plain", "averaged, wide", "directed", "residual", "edge columns"]
pytestmark = pytest.mark.filterwarnings("ignore:There were too few labels")


def same(actual, expected):
    """Regression targets have units of their own."""
    unit = expected.abs().amax(0).clamp(min=1e-9)
    close(actual / unit, expected / unit)


@pytest.mark.parametrize("kind", WITH_FEATURES)
def test_new_nodes_apart_from_the_stored_ones_get_what_predict_gives(kind, path):
    data, model = trained(kind)
    x = data.x.to_dense()[:5]
    index = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 2, 0, 1]]) + 90  # Node 4 has no edge.
    weight = None if data.edge_weight is None else torch.arange(4.0, 10)
    columns = data.edge_attr[:6] if kind == "edge columns" else None
    scorer, whole = Scorer(model, data), grown(data, x, index, weight, columns)
    same(scorer.score(x, index, weight, columns), predict(model, whole)[90:])
    same(scorer.score(x[4:].to_sparse()), predict(model, whole)[94:])
    for output in ("calibrated", "predictions"):
        found = scorer.score(x, index, weight, columns, output=output)
        same(found.double(), predict(model, whole, output=output)[90:].double())


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("hops", [None, 3])
def test_the_rule_on_dense_matrices(hops, undirected):
    data, x = with_columns(), torch.rand(3, 12)
    model = DualGCN(12, 8, 3, hops=hops and (hops, 1), undirected=undirected, loop_weight=2.0)
    index = torch.tensor([[5, 5, 6, 90, 90, 5, 91, 92, 7], [90, 90, 90, 5, 91, 91, 8, 92, 92]])
    weight = torch.rand(9) + 0.5
    found = Scorer(with_biases(model), data).score(x, index, weight)

    whole = grown(data, x, index, weight)
    matrix = dense(whole.edge_index, whole.edge_weight, 93)
    matrix = matrix + torch.diag(2.0 * (matrix.diag() == 0))
    matrix = (matrix + matrix.t()) / 2 if undirected else matrix
    seen = matrix.clone()
    seen[:90, 90:] = 0  # Stored nodes see no new one.
    degrees = seen.sum(1).repeat(93, 1)
    degrees[90:, :90] += matrix[:90, 90:].t()  # A new node adds its own edge to a neighbour's.
    operator = seen / (seen.sum(1, keepdim=True) * degrees).sqrt()
    h = whole.x
    for depth, conv in enumerate(model.convs):
        h = conv.lin(h.relu() if depth else h)
        if hops is None:
            h = operator @ h
        elif depth == 0:
            h = sum(operator.matrix_power(k) @ h for k in range(hops + 1)) / (hops + 1)
        h = h + conv.bias
    close(found, h[90:].softmax(1))


def of_every_kind(data):
    """A blend with random weights, and the labels of every other node."""
    labels = torch.eye(3)[data.y].masked_fill(torch.arange(90)[:, None] % 2 == 0, torch.nan)
    propagation = PropagationModel("classification", 2, 1.0)
    propagation.targets, propagation.is_known = labels.nan_to_num(), ~labels.isnan()
    linear = LinearModel([12, None, 1, False], [25], 3)
    torch.nn.init.normal_(linear.weights[0])
    network = with_biases(DualGCN(12, 8, 3, 1, residual=True, undirected=True))
    network.trunk.inputs.append(KnownLabels.fitted(KnownLabels.encode(labels), 8))
    network.trunk.inputs.append(Embedding.fitted(torch.randn(90, 4), 8))
    return network.eval(), linear, propagation


def test_one_step_from_a_new_node_is_exact():
    data = planted()
    network, linear, _ = of_every_kind(data)
    x, index = torch.rand(1, 12), both_ways([(90, 3), (90, 4), (90, 5)])
    whole = grown(data, x, index)
    blend = Pipeline([linear, ConstantModel([0.0, 1, 2])], [(0.7, 2.0), (0.3, 1.0)])
    close(Scorer(blend, data).score(x, index), predict(blend, whole)[90:])

    found = Scorer(network, data).score(x, index)
    labels, embedding = network.trunk.inputs
    labels.table = torch.cat([labels.table, torch.zeros(1, 4)])
    embedding.table = torch.cat([embedding.table, embedding.table[3:6].mean(0, keepdim=True)])
    close(found, predict(network, whole)[90:])


def test_every_kind_of_candidate_is_served_as_it_predicts():
    data, x = planted(), torch.rand(3, 12)
    index, served = both_ways([(90, 91), (91, 92)]), set()
    for result in fit_baselines(data, Recipe()).values():
        member = predictor_of(result.model.first)
        served.add(member.description()["kind"])
        with torch.no_grad():  # A node that trains is not shown its own label by `predict`.
            stored = outputs(member, StoredPass(data, True))[30:]
        close(stored, member.outputs(data)[30:])
        close(Scorer(result, data).score(x, index), predict(result, grown(data, x, index))[90:])
    expected = {kind.name for kind in SIMPLE if kind.name != "trees" or is_installed("trees")}
    assert served == expected | {"network", "constant"}


def test_known_labels_reach_a_new_node():
    data = planted()
    blend = Pipeline([of_every_kind(data)[2]], [(1.0, 1.0)])
    index = both_ways([(90 + label, node) for label in range(3) for node in range(label, 30, 3)])
    found = Scorer(blend, data).score(torch.zeros(4, 12), index)
    assert found[:3].diag().min() > 0.8
    close(found[3], torch.full((3,), 1 / 3))


def test_columns_of_edges_are_exact_for_a_model_on_columns():
    data, network = trained("edge columns")
    linear = LinearModel([12, None, 1, True], [1], 3)
    linear.columns.edges = network.input_steps()[-1].summaries
    width = NodeColumns.forward(linear.columns, data).columns.size(1)
    linear.weights[0] = torch.randn(width, 3)
    blend, x = Pipeline([linear], [(1.0, 1.0)]), torch.rand(2, 12)
    edges = torch.tensor([[90, 90, 4, 4, 91], [4, 5, 90, 91, 90]]), torch.rand(5), torch.randn(5, 2)
    close(Scorer(blend, data).score(x, *edges), predict(blend, grown(data, x, *edges))[90:])


@pytest.mark.parametrize("kind", ["one-hot", "embedding"])
def test_without_features_a_new_node_is_the_mean_of_its_neighbors(kind):
    data, model = trained(kind)
    scorer, index = Scorer(model, data), both_ways([(90, 0), (90, 3), (91, 1)])
    found = scorer.score(None, index, num_new=3)
    close(scorer.score(None, index), found[:2])
    rows = torch.zeros(3, 90).index_put(
        (index[0, :3] - 90, index[1, :3]), torch.tensor([0.5, 0.5, 1])
    )
    with_rows, model = copy.copy(data), copy.deepcopy(model)
    with_rows.x, model.scaling.row_norm, model.fitted = torch.eye(90), None, None
    close(found[:2], Scorer(model, with_rows).score(rows, index)[:2])
    assert found[2].isfinite().all()
    with pytest.raises(ValueError, match="'x' must be None"):
        scorer.score(rows, index)


@pytest.mark.parametrize("kind", ["averaged, wide", "residual"])
def test_calls_change_nothing_and_do_not_meet(kind):
    data, model = trained(kind)
    model = copy.deepcopy(model).train()
    state, fields = copy.deepcopy(model.state_dict()), data.to_dict()
    scorer, x = Scorer(model, data), data.x.to_dense()[:40]
    pairs = [[(90, 0), (90, 1 + row)] for row in range(40)]
    with ThreadPoolExecutor(4) as pool:
        alone = pool.map(lambda row: scorer.score(x[row, None], both_ways(pairs[row])), range(40))
    index = both_ways([(90 + row, end) for row in range(40) for _, end in pairs[row]])
    given = index.clone()
    together = scorer.score(x, index)
    close(torch.cat(list(alone)), together)
    assert model.training and torch.equal(index, given) and not together.is_inference()
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    assert all(data[key] is value for key, value in fields.items()) and len(data) == len(fields)


def test_mistakes_are_named():
    data, model = trained("plain")
    scorer, x = Scorer(model, data), torch.rand(1, 12)
    for message, arguments, options in [
        ("11 features, and the stored nodes 12", (x[:, 1:],), {}),
        ("node id 91", (x, both_ways([(91, 0)])), {}),
        (r"edge \[3, 4\] joins two stored nodes", (x, both_ways([(90, 0), (3, 4)])), {}),
        ("must be finite", (x / 0,), {}),
        ("num_new is 2", (x,), {"num_new": 2}),
        ("not negative", (x, both_ways([(90, 0)]), -torch.ones(2)), {}),
    ]:
        with pytest.raises(ValueError, match=message):
            scorer.score(*arguments, **options)
    with pytest.raises(ValueError, match="needs the new nodes' features"):
        scorer.score(None, both_ways([(90, 0)]))
    with pytest.raises(ValueError, match="read_graph or read_tables"):
        scorer.score_rows("nodes.csv")
    with pytest.raises(ValueError, match="has 5 features"):
        Scorer(model, planted(features=5))
    with pytest.raises(ValueError, match="TAGConv, which reads beyond"):
        Scorer(DualGCN(12, 8, 3, conv=TAGConv), data)
    with pytest.warns(UserWarning, match="far outside"):
        scorer.score(1000 * x)
    assert scorer.score(x[:0]).shape == (0, 3)


def test_released_models():
    stored, more = torch.load(FIXTURES / "v2-more" / "expected.pt"), FIXTURES / "v2-more"
    data, large = Data(**stored["graph"]), Data(**stored["large graph"])
    third = FIXTURES / "v3-more"
    classes = Data(**torch.load(third / "expected.pt")["graphs"]["classes"])
    for model, graph in [
        (load(third / "models" / "tuned.safetensors"), classes),
        (load(third / "models" / "residual.safetensors"), classes),
        (load(more / "sage.safetensors", conv=SAGEConv), data),
        (load(more / "blend.safetensors"), data),
        (load(more / "known-labels.safetensors"), large),
        (load(more / "featureless.safetensors"), without(data, "x")),
    ]:
        # A twin of each stored node, with the same neighbours, should get nearly its answer.
        (source, target), size = graph.edge_index, graph.num_nodes
        index = torch.stack([source, target + size])
        with warnings.catch_warnings(action="error", category=UserWarning):
            scorer = Scorer(model, graph)
        twins = scorer.score(graph.x, torch.cat([index, index.flip(0)], 1), num_new=size)
        expected = predict(model, graph)
        if graph.x is None:  # Then a node's own vector is most of its answer, and has no twin.
            close(twins.sum(1), torch.ones(size))
            continue
        assert (twins - expected).abs().mean() < 0.5 * (expected - expected.mean(0)).abs().mean()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    data, model = trained("edge columns")
    new = data.x[:1], both_ways([(90, 0)]), torch.ones(2), torch.ones(2, 2)
    scorer = Scorer(copy.deepcopy(model).cuda(), copy.copy(data).cuda())
    found = scorer.score(*(each.cuda() for each in new))
    assert found.is_cuda
    same(found.cpu(), Scorer(model, data).score(*new))
