"""From raw text to labels: ``python -m benchmarks.text [cora] [banking]``.

A few nodes of each class keep their labels. Cora's abstracts go through the command line, and all
other nodes are scored. Banking77's queries have no edges, and go through ``knn=10`` and ``fit``.
Its settings were chosen on one half of the rows with the draws 0 to 2 and 100 to 102, so the other
half is scored, with other draws.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from click.testing import CliRunner

from benchmarks import results
from pyg_dualgcn import fit, read_graph
from pyg_dualgcn.cli import main
from pyg_dualgcn.io.datasets import data_folder

DRAWS, COUNTS = 10, (5, 20)
ENCODER, BANKING_DRAWS = "sentence-transformers/all-MiniLM-L6-v2", range(3, 13)


def measure(count: int, seed: int) -> dict:
    folder = data_folder() / "files" / "cora_text"
    nodes = pd.read_csv(folder / "nodes.csv.gz", dtype=str)
    is_given = nodes.index.isin(nodes.groupby("label").sample(count, random_state=seed).index)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "nodes.csv")
        nodes.assign(label=nodes["label"].where(is_given)).to_csv(file, index=False)
        flags = {
            "edges": folder / "edges.csv",
            "nodes": file,
            "label-column": "label",
            "out": scratch,
        }
        done = CliRunner().invoke(main, ["train", *(f"--{k}={v}" for k, v in flags.items())])
        assert done.exit_code == 0, done.output
        written = pd.read_csv(Path(scratch, "predictions.csv"), dtype=str)
    hits = (written["prediction"] == nodes["label"])[~is_given]
    row = {
        "graph": "Cora abstracts",
        "condition": f"{count} a class",
        "model": "train",
        "seed": seed,
    }
    return row | {"test": round(100 * hits.mean(), 2)}


def banking(text_model: str | None, recipe="tuned", counts=(1, 5)) -> list[dict]:
    file = data_folder() / "files" / "banking77" / "queries.csv.gz"
    data = read_graph(nodes=file, knn=10, column_types="auto", text_model=text_model)
    labels, rows = pd.Series(data.y.numpy().copy()), []
    is_scored = np.random.default_rng(0).permutation(len(labels)) % 2 == 1
    for count in counts:
        for seed in BANKING_DRAWS:
            is_given = labels.index.isin(
                labels.groupby(labels).sample(count, random_state=seed).index
            )
            data.y, data.train_mask = (
                torch.tensor(labels.where(is_given, -1)),
                torch.tensor(is_given),
            )
            hits = fit(data, recipe, seed=seed).predictions.numpy() == labels
            row = {"graph": "Banking77", "condition": f"{count} a class", "seed": seed}
            score = round(100 * hits[is_scored & ~is_given].mean(), 2)
            rows.append(row | {"model": text_model or "TF-IDF", "test": score})
    return rows


if __name__ == "__main__":
    torch.set_num_threads(1)
    wanted = sys.argv[1:] or ["cora", "banking"]
    if "cora" in wanted:
        results.write("text", [measure(count, seed) for count in COUNTS for seed in range(DRAWS)])
    if "banking" in wanted:
        results.write("short_text", banking(None) + banking(ENCODER))
