"""What a fresh interpreter computes, however numba is set up: ``without_jit.py FILE``."""

import sys

import torch

from pyg_dualgcn import (
    DualGCN,
    DualNeighborLoader,
    PPMITransform,
    Recipe,
    compute_ppmi,
    dual_loss,
    fit,
    portable,
    ppmi_embedding,
)
from tests.graphs import dense, planted


def results():
    torch.manual_seed(0)
    data = PPMITransform(top_k=None)(planted(45))
    model = DualGCN(12, 8, 3, dropout=0.0, undirected=True)
    with portable():
        dual_loss(model(data), data.y, data.train_mask, 1.0).backward()
    settings = [{"walk_length": 3, "top_k": 44, "row_budget": 16}, {"num_walks": 5, "top_k": 3}]
    batches = [
        next(iter(DualNeighborLoader(data, [2, 2], batch_size=4, hops=hops)))
        for hops in (None, (2, 1))
    ]
    recipe = Recipe.named("dualgcn", epochs=2, dropout=0.0)
    wide = planted(300, features=128, sparse=True)
    vectors = ppmi_embedding(data.edge_index, dim=45)
    return {
        "gradients": [parameter.grad for parameter in model.parameters()],
        "ppmi": [dense(*compute_ppmi(data.edge_index, **each), 45) for each in settings],
        "checksum": torch.tensor(list(data.ppmi_checksum.encode())),
        "batches": [(batch.n_id, batch.edge_index, batch.edge_weight) for batch in batches],
        "embedding": vectors @ vectors.t(),
        "losses": [
            fit(graph, recipe, batch_size=size).history[0]["loss"]
            for graph, size in ((data, None), (wide, 10))
        ],
    }


if __name__ == "__main__":
    torch.save(results(), sys.argv[1])
