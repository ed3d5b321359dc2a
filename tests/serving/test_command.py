"""``pyg-dualgcn predict`` with new rows beside the stored tables."""

import pandas as pd
import pytest
from click.testing import CliRunner

from pyg_dualgcn import Scorer, fit, read_graph, save
from pyg_dualgcn.cli import main
from tests.serving import test_linked as linked
from tests.serving.models import PLAIN
from tests.serving.test_rows import LINKS, NEW, tables

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def predict(arguments):
    return CliRunner().invoke(main, f"predict --model run --out out.csv {arguments}".split())


@pytest.mark.parametrize("knn", [None, 3])
def test_only_the_new_rows_are_written(knn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes, edges = tables()
    for name, table in {"n": nodes, "e": edges, "new": NEW, "links": LINKS}.items():
        table.to_csv(f"{name}.csv", index=False)
    data = read_graph(None if knn else "e.csv", "n.csv", knn=knn)
    save(result := fit(data, PLAIN), "run")
    given = "--nodes n.csv --new-nodes new.csv" + (
        "" if knn else " --edges e.csv --new-edges links.csv"
    )
    done = predict(given)
    assert "Wrote 2 predictions" in done.output and "only to each other" not in done.output
    expected = Scorer(result, data).score_rows(NEW, None if knn else LINKS)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, check_dtype=False, atol=1e-4)

    assert "Give --new-nodes" in predict("--nodes n.csv --new-edges links.csv").output
    assert "--embeddings is for" in predict(f"{given} --embeddings v.csv").output
    assert predict(f"{given} --out new.csv --overwrite").exit_code == 1
    assert pd.read_csv("new.csv").equals(NEW)


def test_new_rows_of_linked_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model, _, scorer), new = linked.trained(False), linked.new_rows(False)
    save(model, "run")
    for folder, frames in {"stored": linked.shop(False), "new": new}.items():
        (tmp_path / folder).mkdir()
        for name, table in frames.items():
            table.to_csv(f"{folder}/{name}.csv", index=False)
    done = predict("--tables stored --new-tables new")
    assert "Wrote 2 predictions" in done.output, done.output
    found, expected = pd.read_csv("out.csv"), scorer.score_rows(new)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
