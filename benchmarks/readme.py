"""The score of the README's first example, as it stands: ``python -m benchmarks.readme``."""

import re
import statistics
from pathlib import Path

import torch

from benchmarks import results
from pyg_dualgcn.io.datasets import data_folder


def score(seed: int, added_line: bool) -> float:
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    code = code.replace('"data/Planetoid"', repr(str(data_folder() / "Planetoid")))
    torch.manual_seed(seed)
    exec(code if added_line else re.sub(".*The added line.*", "", code), names := {})
    return 100 * float(names["accuracy"])


if __name__ == "__main__":
    row = {}
    for name, added_line in {"With the added line": True, "Without it": False}.items():
        scores = [score(seed, added_line) for seed in range(10)]
        row[name] = f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"
    results.write("readme", [row])
