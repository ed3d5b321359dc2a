from pyg_dualgcn import load, open_graph
from tests.graphs import ROOT, close

FIXTURES = ROOT / "tests" / "fixtures"


def test_version_2_holds_what_version_1_does():
    old = open_graph(FIXTURES / "v1" / "graph")
    new = open_graph(FIXTURES / "v2" / "graph", verify=True)
    assert sorted(new.keys()) == sorted(old.keys()) and new.columns == old.columns
    close(new.x.to_dense(), old.x, 0)
    model = load(FIXTURES / "v1")
    close(model(new), model(old))
