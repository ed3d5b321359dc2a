"""Mini-batch training on ogbn-arxiv (Hu et al., 2020), on one process or several.

Unpack OGB's arxiv.zip, which makes the folder ``arxiv``, and run either of

    python examples/ogbn_arxiv.py arxiv
    torchrun --standalone --nproc-per-node 2 --max-restarts 3 examples/ogbn_arxiv.py arxiv
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask, to_undirected

from pyg_dualgcn import Recipe, fit


def read_ogb(folder: Path) -> Data:
    def table(name: str, dtype: type) -> torch.Tensor:
        return torch.from_numpy(
            np.loadtxt(folder / f"{name}.csv.gz", dtype, delimiter=",", ndmin=2)
        )

    data = Data(x=table("raw/node-feat", np.float32), y=table("raw/node-label", np.int64)[:, 0])
    data.edge_index = to_undirected(table("raw/edge", np.int64).t(), num_nodes=data.num_nodes)
    for mask, name in {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}.items():
        data[mask] = index_to_mask(table(f"split/time/{name}", np.int64), data.num_nodes)
    return data


def main(folder: Path, epochs: int = 200) -> float:
    recipe = Recipe(hidden_channels=256, learning_rate=0.01, epochs=epochs)
    result = fit(read_ogb(folder), recipe, batch_size=2048, checkpoint=folder / "checkpoint")
    if os.environ.get("RANK", "0") == "0":
        print(f"validation {result.val_accuracy:.1%}, test {result.test_accuracy:.1%}")
    return result.test_accuracy


if __name__ == "__main__":
    main(Path(sys.argv[1]))
