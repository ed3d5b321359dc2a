"""From Cora's raw abstracts to labels, by the command line: ``python -m benchmarks.text``.

A few nodes of each class keep their labels, and the written predictions of all others are scored.
"""

import tempfile
from pathlib import Path

import pandas as pd
import torch
from click.testing import CliRunner

from benchmarks import results
from pyg_dualgcn.cli import main
from pyg_dualgcn.io.datasets import data_folder

DRAWS, COUNTS = 10, (5, 20)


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


if __name__ == "__main__":
    torch.set_num_threads(1)
    results.write("text", [measure(count, seed) for count in COUNTS for seed in range(DRAWS)])
