"""The time of a training step beside PyG's: ``python -m benchmarks.step [SUITE ...]``.

The suite ``cuda`` needs a GPU, and does not run by default.
"""

import functools
import sys

import torch
from torch_geometric.data import Data
from torch_geometric.datasets import HGBDataset, KarateClub
from torch_geometric.transforms import NormalizeFeatures

from benchmarks import graphs, results
from benchmarks.measure import interleaved, timed
from benchmarks.peers import Residual, deep_forms, our_loop, our_residual, ours, peer, typed_forms
from pyg_dualgcn import PPMITransform, Recipe, fit
from pyg_dualgcn.io.datasets import data_folder


def planetoid_graphs():
    for name in graphs.PLANETOID:
        yield name, PPMITransform()(NormalizeFeatures()(graphs.load(name)))


def planetoid():
    for name, data in planetoid_graphs():
        yield (
            name,
            {
                "ours": ours(data),
                "ours, sparse x": ours(data, sparse_x=True),
                "consistency_loss": our_loop(data),
                "consistency_loss, sparse x": our_loop(data, sparse_x=True),
                "stock PyG": peer(data),
                "expert PyG": peer(data, "csr", sparse_x=True),
                "stock PyG, compiled": peer(data, compiled=True),
                "stock PyG with our GCNConv": peer(data, our_layer=True),
                "expert PyG with our GCNConv": peer(data, "csr", sparse_x=True, our_layer=True),
                "ours, tuned": ours(data, tuned=True),
            },
        )


def with_dense_features(name: str, width: int) -> Data:
    data = PPMITransform()(graphs.load(name))
    data.x = torch.randn(data.num_nodes, width)
    return data


def against_every_form(data: Data, **options) -> dict:
    forms = {f"PyG, {form}": peer(data, form, **options) for form in ("edge_index", "csr")}
    return {"ours": ours(data, **options), **forms}


def shapes():
    for width in (7, 16, 32, 64, 100, 128, 256):
        yield (
            f"PubMed, dense, width {width}",
            against_every_form(with_dense_features("PubMed", width), hidden=width),
        )
    karate, cora = PPMITransform()(KarateClub()[0]), PPMITransform()(graphs.load("Cora"))
    yield "KarateClub", against_every_form(karate)
    yield "KarateClub, new tensors each step", against_every_form(karate, changing=True)
    sparse = {"PyG, csr, sparse x": peer(cora, "csr", sparse_x=True, changing=True)}
    yield "Cora, new tensors each step", against_every_form(cora, changing=True) | sparse
    yield (
        "Cora, dense, width 64, new tensors each step",
        against_every_form(with_dense_features("Cora", 64), changing=True),
    )


def residual():
    for name in ("Minesweeper", "Tolokers"):
        data = graphs.standard_split(name, 0)
        for blocks in (3, 12):
            forms = deep_forms(functools.partial(Residual, data.num_features, blocks, 32), data)
            yield f"{name}, {blocks} blocks", {"ours": our_residual(data, blocks), **forms}


def typed():
    """One layer over DBLP's six relations: the first of a model, and a hidden one."""
    data = HGBDataset(str(data_folder() / "HGB"), "DBLP")[0]
    data["venue"].x = torch.eye(data["venue"].num_nodes)
    yield "DBLP, its features to width 64", typed_forms(data, data.x_dict)
    hidden = {name: torch.randn(len(x), 64, requires_grad=True) for name, x in data.x_dict.items()}
    yield "DBLP, width 64 to 64", typed_forms(data, hidden)


def cuda():
    print(torch.cuda.get_device_name())
    for name, data in planetoid_graphs():
        data = data.cuda()
        fit(data, Recipe.named("dualgcn", epochs=10))
        for captured in (True, False):
            seconds = timed(lambda: fit(data, "dualgcn", cuda_graph=captured, progress=False))  # noqa: B023
            print(f"{name}: fit with cuda_graph={captured} took {seconds:.2f} s")
        yield (
            name,
            {
                **against_every_form(data),
                "expert PyG": peer(data, "csr", sparse_x=True),
                "ours, captured": ours(data, captured=True),
                "PyG, edge_index, captured": peer(data, captured=True),
            },
        )


SUITES = {suite.__name__: suite for suite in (planetoid, shapes, residual, typed, cuda)}
_ROUNDS = {"planetoid": 11, "typed": 7}  # Their slowest peers take a second a step.


def run(suite: str) -> None:
    rows = []
    for case, steps in SUITES[suite]():
        times = interleaved(steps, rounds=_ROUNDS.get(suite, 21), seconds=0.05)
        print(
            case,
            {
                name: f"{1e3 * time:.2f} ms, {time / times['ours']:.1f}x"
                for name, time in times.items()
            },
            flush=True,
        )
        rows += [
            {"case": case, "model": name, "ms": round(1e3 * time, 3)}
            for name, time in times.items()
        ]
    results.write(f"step-{suite}", rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["planetoid", "shapes", "residual", "typed"]:
        run(name)
