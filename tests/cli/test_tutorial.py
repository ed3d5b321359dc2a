import re
from pathlib import Path

import pytest

from examples import articles
from tests.cli.running import rows, run, succeeds
from tests.graphs import ROOT

TABLES = "--edges links.csv --nodes articles.csv"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_right(row, column):
    return row[column] == articles.topic_of(int(row["id"][1:]))


def test_the_tutorial():
    page, printed = (ROOT / "docs" / "tutorial.md").read_text("utf-8"), {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        program, *words = line.split()
        if program == "python":
            articles.main(*words[1:])
            continue
        printed[words[0]] = succeeds(" ".join(words))
        if words[0] == "audit":
            verdicts = [is_right(row, "label") for row in rows(Path("checked.csv"))]
            assert verdicts[:3].count(False) == 2 and verdicts[3:] == [True] * 37
    assert not any("Warning" in output for output in printed.values())
    predictions = rows(Path("run/predictions.csv"))
    assert sum(is_right(row, "prediction") for row in predictions) > 0.92 * len(predictions)
    topic, word = re.search(
        r"a7: (\w+) .*\n  Features: text: (\w+) \+", printed["explain"]
    ).groups()
    assert topic == articles.topic_of(7) and word in articles.TOPICS[topic].split()


def test_ids_survive_the_way_through_a_spreadsheet():
    Path("e.csv").write_text("source,target\n=a,007\n007,@c\n@c,d\n")
    Path("n.csv").write_text("id,size,topic\n=a,1,\n007,2,\n@c,3,\nd,4,-x\n")
    succeeds("suggest --edges e.csv --nodes n.csv --budget 3 --out s.csv")
    suggested = rows(Path("s.csv"))
    assert {row["id"] for row in suggested} == {"'=a", "007", "'@c"}
    assert list(suggested[0]) == ["id", "topic", "about"]
    Path("s.csv").write_text("id;topic;about\n'=a;'-x;\n7;y;\n@c;;\n")
    succeeds("train --edges e.csv --nodes n.csv --labels s.csv --epochs 2 --out run")
    assert [row["label"] for row in rows(Path("run/predictions.csv"))] == ["'-x", "y", "", "'-x"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"suggest {TABLES} --budget 601", "only 600 of the 600"),
        (f"audit {TABLES} --labels few.csv", "at least 10 labels, and there are 2"),
        (f"audit {TABLES} --label-column False", "needs labelled nodes"),
        (f"explain {TABLES} --model run --node b1", "no node with the id 'b1'"),
        (f"explain {TABLES} --model run --node a1 --target z", "'target' must be one of"),
    ],
)
def test_errors_are_one_message(line, message):
    articles.main()
    Path("few.csv").write_text("id,label\na0,x\na1,y\n")
    if "explain" in line:
        succeeds(f"train {TABLES} --labels few.csv --epochs 1 --out run")
    done = run(f"{line} --out out.csv")
    assert done.exit_code == 1 and message in done.output and not Path("out.csv").exists()
