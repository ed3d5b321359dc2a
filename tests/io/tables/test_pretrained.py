"""Text by a pretrained encoder, which is downloaded once."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_dualgcn import Recipe, fit, load, predict, read_graph, save
from pyg_dualgcn._backend import extras
from pyg_dualgcn.io.tables.encoders import text
from tests.graphs import close

library = pytest.importorskip("sentence_transformers")
hub = pytest.importorskip("huggingface_hub")

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["My card has not come", "Where is the card I ordered", "What is the euro worth today"]
NODES = pd.DataFrame(
    {"id": [*"abcde"], "text": [*TEXTS, "Tell me the exchange rate", ""], "y": [*"ppqqq"]}
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYG_DUALGCN_CACHE", str(tmp_path / "cache"))


def read(nodes=NODES, **options):
    return read_graph(None, nodes, **{"knn": 1, "column_types": {"text": "text"}} | options)


def test_texts_become_the_encoders_vectors_once(monkeypatch):
    data = read(text_model=NAME)
    expected = library.SentenceTransformer(NAME, local_files_only=True).encode(TEXTS)
    assert np.allclose(data.x[:3], expected, atol=1e-5) and not data.x[4].any()
    assert f"'text' as text, by {NAME}" in data.summary and data.node_texts[:3] == TEXTS
    monkeypatch.setattr(text, "_encode", None)
    assert torch.equal(read(NODES[::-1], text_model=NAME).x, data.x.flip(0))


def test_a_saved_model_knows_its_encoder(tmp_path):
    result = fit(read(text_model=NAME), Recipe(epochs=2, hops=None))
    save(result, tmp_path / "model")
    model = load(tmp_path / "model")
    close(predict(model, read(like=model)), result.probabilities)

    other = library.SentenceTransformer(NAME, local_files_only=True)
    other.save(str(tmp_path / "copy"))
    close(predict(model, read(like=model, text_model=tmp_path / "copy")), result.probabilities)
    for weight in list(other.parameters())[-6:]:
        weight.data *= 1.5
    other.save(str(tmp_path / "other"))
    with pytest.raises(ValueError, match=r"other vectors.*MiniLM"):
        read(like=model, text_model=tmp_path / "other")


def test_nothing_is_downloaded_unasked_and_no_code_runs(monkeypatch):
    graph, calls = read(text_model=NAME), []

    def offline(name, trust_remote_code, local_files_only):
        calls.append((trust_remote_code, local_files_only))
        raise OSError("no network")

    monkeypatch.setattr(library, "SentenceTransformer", offline)
    graph.columns["features"][0]["model"] = "someone/elsewhere"
    with pytest.raises(OSError, match=r"To download it.*text_model="):
        read(like=graph)
    assert not calls
    with pytest.raises(OSError, match=r"no network.*pass its folder"):
        read(text_model="someone/elsewhere")
    with pytest.raises(OSError, match="no network"):
        read(text_model=NAME.partition("/")[2])
    assert calls == [(False, False), (False, True), (False, False)]


def test_an_encoder_that_cuts_long_texts_elsewhere_is_refused(tmp_path, monkeypatch):
    graph = read(text_model=NAME)
    cached = Path(hub.try_to_load_from_cache(NAME, "modules.json"))
    without = shutil.ignore_patterns("modules.json", "blobs", ".no_exist")
    shutil.copytree(cached.parent, tmp_path / "bare", ignore=without)
    with pytest.raises(ValueError, match="other vectors"):
        read(like=graph, text_model=tmp_path / "bare")
    shutil.copytree(cached.parents[2], tmp_path / cached.parents[2].name, ignore=without)
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    with pytest.raises(OSError, match="not wholly in the cache"):
        read(like=graph)


def test_a_folder_runs_in_float32_and_its_code_does_not_run(tmp_path):
    read(text_model=NAME)
    library.SentenceTransformer(NAME, local_files_only=True).bfloat16().save(str(tmp_path / "half"))
    assert text._load(str(tmp_path / "half"), False)[0].dtype == torch.float32
    modules = (tmp_path / "half").rename(tmp_path / "own") / "modules.json"
    modules.write_text('[{"idx": 0, "name": "0", "path": "", "type": "own.Module"}]')
    modules.with_name("own.py").write_text("raise SystemExit")
    with pytest.raises(OSError, match=r"own\.Module"):
        read(text_model=tmp_path / "own")


def test_a_missing_extra_or_text_is_named(monkeypatch):
    with pytest.raises(ValueError, match="no column of text"):
        read(NODES.assign(text=range(5)), text_model=NAME, column_types=None)
    monkeypatch.setattr(extras, "find_spec", lambda name: None if "sentence" in name else True)
    with pytest.raises(ImportError, match=r"\[text\]"):
        read(text_model="any")
