"""Damaged files give a clear error, and interrupted writes leave nothing in the way."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from pyg_dualgcn import (
    DualGCN,
    PPMITransform,
    Recipe,
    fit,
    load,
    open_graph,
    predict,
    save,
    store_graph,
)
from pyg_dualgcn.io import store
from tests.graphs import ROOT, close, planted

V1 = ROOT / "tests" / "fixtures" / "v1"
V1_RECIPE = Recipe.named("dualgcn", hidden_channels=4, epochs=6, dropout=0.0)
ODD_VALUES = [None, -1, 0, 10**9, 10**400, 0.5, "text", [], [10**9, 2], {}, True]


def damaged(content, generator):
    place = generator.randrange(len(content))
    if generator.random() < 0.5:  # Headers come first.
        place %= 128
    return generator.choice(
        [
            content[:place],
            content[:place].ljust(len(content), b"\0"),
            content[:place] + generator.randbytes(1) + content[place + 1 :],
            content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :],
            content[:place] + content[place + 1 :],
        ]
    )


def each_damage(folder, count):
    """Damages one file of the folder at a time."""
    generator, files = random.Random(0), sorted(folder.iterdir())
    for _ in range(count):
        file = generator.choice(files)
        content = file.read_bytes()
        if (changed := damaged(content, generator)) != content:
            file.unlink()  # An earlier result may still map it.
            file.write_bytes(changed)
            yield
            file.unlink()
            file.write_bytes(content)


def with_an_odd_value(value, generator):
    if not isinstance(value, dict | list) or not value or generator.random() < 0.1:
        return generator.choice(ODD_VALUES)
    value = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if generator.random() < 0.1:
        del value[key]
    else:
        value[key] = with_an_odd_value(value[key], generator)
    return value


def each_odd_description(folder, count):
    """Rewrites the JSON in the folder, so that it is well formed and makes no sense."""
    generator = random.Random(0)
    (file,) = [file for file in folder.iterdir() if file.suffix != ".npy"]
    if file.suffix == ".json":
        original = json.loads(file.read_text())
        for _ in range(count):
            yield file.write_text(json.dumps(with_an_odd_value(original, generator)))
        return
    with safe_open(file, "pt") as stored:
        ((key, text),) = stored.metadata().items()
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for _ in range(count):
        header = json.dumps(with_an_odd_value(json.loads(text), generator))
        yield save_file(tensors, file, {key: header})


def is_refused(read, folder):
    try:
        read(folder)
    except ValueError as error:
        assert type(error) is ValueError and str(folder) in str(error)
        return True
    return False


def resume(folder):
    def interrupt(record):
        raise KeyboardInterrupt  # Before the file is written again.

    try:
        fit(open_graph(V1 / "graph"), V1_RECIPE, checkpoint=folder, callback=interrupt)
    except KeyboardInterrupt:
        return


READERS = {"model": load, "graph": open_graph, "checkpoint": resume}


@pytest.mark.parametrize("kind", READERS)
def test_any_damage_to_a_new_file_is_refused(kind, tmp_path):
    if kind == "model":
        save(load(V1), tmp_path)
    elif kind == "graph":
        data = PPMITransform()(planted(12))
        store_graph(data.update({"x": data.x.to_sparse()}), tmp_path)
    else:
        fit(open_graph(V1 / "graph"), V1_RECIPE, checkpoint=tmp_path)
    refusals = [is_refused(READERS[kind], tmp_path) for _ in each_damage(tmp_path, 150)]
    assert len(refusals) > 100 and all(refusals)
    assert not is_refused(READERS[kind], tmp_path)


@pytest.mark.parametrize("changes", [each_damage, each_odd_description])
@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_of_version_1_is_read_or_refused(kind, changes, tmp_path):
    if kind == "model":
        shutil.copy(V1 / "model.safetensors", tmp_path)
    else:
        shutil.copytree(V1 / kind, tmp_path, dirs_exist_ok=True)
    assert sum(is_refused(READERS[kind], tmp_path) for _ in changes(tmp_path, 100)) > 20


def test_an_optimiser_of_other_shapes_is_refused(tmp_path):
    with safe_open(V1 / "checkpoint" / "run-0.safetensors", "pt") as stored:
        header = stored.metadata()
    tensors = load_file(V1 / "checkpoint" / "run-0.safetensors")
    tensors["optimizer.0/exp_avg"] = torch.zeros(1)
    save_file(tensors, tmp_path / "run-0.safetensors", header)
    assert is_refused(resume, tmp_path)


def test_a_large_file_has_its_ends_checked_and_the_rest_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LARGE", 1000)
    monkeypatch.setattr(store, "_BLOCK", 200)
    store_graph(planted(), tmp_path)
    open_graph(tmp_path, verify=True)
    file = tmp_path / "0.npy"
    content = file.read_bytes()
    file.write_bytes(content[:500] + bytes(8) + content[508:])
    open_graph(tmp_path)
    with pytest.raises(ValueError, match=re.escape("0.npy does not match its checksum")):
        open_graph(tmp_path, verify=True)
    file.write_bytes(content[:-8] + bytes(8))
    assert is_refused(open_graph, tmp_path)
    with pytest.raises(ValueError, match="no checksums"):
        open_graph(V1 / "graph", verify=True)


def test_a_missing_file_is_refused(tmp_path):
    data = planted()
    store_graph(data.update({"x": data.x.to_sparse()}), tmp_path)
    (tmp_path / "0.positions.npy").unlink()
    assert is_refused(open_graph, tmp_path)


def test_metadata_beyond_the_size_of_a_header(tmp_path):
    model = DualGCN(12, 4, 3).eval()
    model.metadata = {
        "node_ids": [f"{node:01000}" for node in range(101_000)],
        "columns": [{"words": ["é", "\0", "\ud800", ""], "idf": [0.1, 1e-300, 2**70, None]}],
    }
    save(model, tmp_path)
    loaded = load(tmp_path)
    assert loaded.metadata == model.metadata
    close(predict(loaded, planted()), predict(model, planted()))
    (tmp_path / "model.safetensors").unlink()


def test_a_graph_is_stored_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store_graph(planted(), ".")
    close(open_graph(".").x, planted().x, 0)
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(("exists", "renames"), [(False, 0), (True, 0), (True, 3)])
def test_what_a_killed_store_left_is_cleared(exists, renames, tmp_path, monkeypatch):
    first, second, done = tmp_path / "first", tmp_path / "second", []
    (first / "graph" if exists else first).mkdir(parents=True)

    def killed(path, target, call=Path.rename):
        if len(done) == renames:
            with pytest.raises(FileExistsError, match="Another run"):
                store_graph(planted(), first / "graph")
            shutil.copytree(first, second)  # As a kill would leave it.
            raise KeyboardInterrupt
        done.append(call(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", killed)
        store_graph(PPMITransform()(planted()), first / "graph")
    assert [path.name for path in first.rglob("*")] == ["graph"] * exists
    with pytest.raises(FileNotFoundError, match="no stored graph"):
        open_graph(second / "graph")
    store_graph(planted(seed=1), second / "graph")
    close(open_graph(second / "graph").x, planted(seed=1).x, 0)
    assert not [*second.rglob(".*"), *second.rglob("ppmi*")]
