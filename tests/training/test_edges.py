"""Direction and edge columns on a ``Data``."""

import copy

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import scatter

from pyg_dualgcn import DualGCN, Recipe, explain, fit, load, predict, save
from pyg_dualgcn._backend.ops.prepared import Graph
from pyg_dualgcn.training.network.edge_summaries import EdgeSummaries
from pyg_dualgcn.transforms.features.rows import HOST, FeatureRows
from pyg_dualgcn.transforms.features.scaling import FeatureScaling
from tests.graphs import close, planted
from tests.training.baselines import fit_baselines

QUICK = Recipe(epochs=50, num_layers=1, second_graph=None)


def payments(seed=0, nodes=900):
    """A node's class is whether it receives more than it sends, on average."""
    generator = torch.Generator().manual_seed(seed)
    edges = torch.randint(nodes, (2, 6 * nodes), generator=generator)
    value = 100 * torch.randn(6 * nodes, generator=generator)
    sent, received = (scatter(value, end, dim_size=nodes, reduce="mean") for end in edges)
    columns = torch.stack([torch.rand(len(value), generator=generator), value], 1)
    columns[::9, 0] = torch.nan
    x = torch.randn(nodes, 2, generator=generator)
    return Data(x, edges, columns, y=(received > sent).long())


def test_the_summaries_are_those_of_each_nodes_own_edges():
    data = payments(nodes=12)
    graph, rows = Graph(data.edge_index, edge_attr=data.edge_attr), data.x
    summaries = EdgeSummaries.fitted(graph, FeatureRows(rows, FeatureScaling(None), HOST), 0)
    names, found = summaries.names(2, ["a", "b"]), summaries.unscaled(graph, rows)
    centre, spread = summaries.moments[:, 0]
    for edges, (other, own) in [("received", data.edge_index), ("sent", data.edge_index.flip(0))]:
        values = data.edge_attr[own == 3, 0]
        values = values[~values.isnan()]
        expected = {
            "number of": (own == 3).sum().log1p(),
            "features across": data.x[other[own == 3], 0].mean(),
            "mean a of": (values.mean() - centre) / spread,
            "total a of": values.sum() / spread,
            "spread of a of": values.std(correction=0) / spread,
            "least a of": (values.min() - centre) / spread,
            "largest a of": (values.max() - centre) / spread,
        }
        close(
            [found[3, names.index(f"{name} edges {edges}")] for name in expected],
            [*expected.values()],
        )
    assert len(names) == found.size(1)


@pytest.mark.parametrize("undirected", [True, False])
def test_direction_is_used_where_it_matters(undirected):
    data = payments()
    source, target = data.edge_index
    pairs = [(target, source), (source, target)]
    out, into = (scatter(data.x[a, 0], b, dim_size=900, reduce="mean") for a, b in pairs)
    data = Data(data.x, data.edge_index, y=(out > into).long())
    result = fit(data, Recipe(epochs=50, undirected=undirected))
    assert result.recipe.edge_summaries and result.test_scores["roc_auc"] > 0.95
    assert not any(each["recipe"].edge_summaries for each in fit(planted(900), QUICK).candidates)


@pytest.mark.parametrize("batch_size", [None, 200])
def test_edge_columns_are_read_saved_and_explained(batch_size, tmp_path):
    data, new = payments(), payments(seed=1)
    result = fit(data, QUICK, use_edge_attr=True, batch_size=batch_size)
    assert type(result.model) is DualGCN and result.test_scores["roc_auc"] > 0.95
    save(result, tmp_path)
    model = load(tmp_path)
    close(model(data).local.softmax(1), result.probabilities)
    outputs = model.local_branch()(data.x, data.edge_index, None, data.edge_attr)
    close(outputs.softmax(1), result.probabilities)
    assert (predict(model, new, output="predictions") == new.y).float().mean() > 0.85
    assert "column 1 of edges" in explain(model, data, 0)[0].features[0].name
    with pytest.raises(ValueError, match="no 'edge_attr'"):
        predict(model, Data(new.x, new.edge_index))
    assert predict(model, Data(new.x, new.edge_index, new.edge_attr * torch.nan)).isfinite().all()
    with pytest.raises(ValueError, match="the 2 columns of training"):
        predict(model, copy.copy(new).update({"edge_attr": new.edge_attr[:, :1]}))


def test_edge_columns_are_read_only_when_asked_and_then_always():
    data = payments()
    assert fit(data, Recipe(epochs=5)).test_scores["roc_auc"] < 0.65
    with pytest.warns(UserWarning, match="edge columns were not used"):
        fit(data, Recipe(epochs=1, hops=None), use_edge_attr=True)
    with pytest.raises(ValueError, match="needs 'edge_attr'"):
        fit(planted(), use_edge_attr=True)
    both = fit([data, payments(seed=1)], QUICK, use_edge_attr=True, test_graphs=[1])
    assert both.test_scores["roc_auc"] > 0.9


@pytest.mark.parametrize(("dtype", "offset"), [(torch.bool, 0), (torch.int64, 1_700_000_000)])
def test_flags_and_large_integers_are_read_exactly(dtype, offset):
    data = planted()
    flags, x = data.edge_index[0] % 2, FeatureRows(data.x, FeatureScaling(None), HOST)
    columns = []
    for values in ((flags + offset).to(dtype), (flags + offset).double()):
        graph = Graph(data.edge_index, edge_attr=values)
        columns.append(EdgeSummaries.fitted(graph, x, 0)(graph, x))
    close(*columns)


@pytest.mark.parametrize("features", [12, 100])
def test_narrow_and_wide_summaries_are_scaled_alike_after_loading(features, tmp_path):
    data = planted(features=features)
    data.edge_index = data.edge_index[:, ::2]
    recipe = Recipe(epochs=5, edge_summaries=True, second_graph=None)
    for result in (fit(data, recipe), fit_baselines(data, recipe)["Linear"]):
        save(result, tmp_path)
        close(predict(load(tmp_path), data), result.probabilities)
