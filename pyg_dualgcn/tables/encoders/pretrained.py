"""Free text, by a model of sentence-transformers."""

import contextlib
import hashlib
import os
import sqlite3
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from tqdm import tqdm

from pyg_dualgcn.aliases import Array
from pyg_dualgcn.extras import require
from pyg_dualgcn.tables.encoders.base import Column, Encoder, Remarks

# Saved models hold the start of this sentence's vector, which tells one encoder from another.
_PROBE, _PROBE_WIDTH, _TOLERANCE = "On 3 May, Zoë's card was not accepted.", 32, 1e-3
_CHUNK = 512  # Texts, after which an interrupted run has lost nothing.


@dataclass
class PretrainedEncoder(Encoder):
    kind: ClassVar[str] = "embedding"
    model: str
    width: int
    probe: list[float]

    @classmethod
    def suits(cls, column: Column) -> bool:
        return False  # It takes the place of TF-IDF when it is asked for.

    @classmethod
    def fitted(cls, column: Column) -> Self:
        assert column.text_model is not None
        name = _absolute(column.text_model)
        _, probe = _load(name, may_download=True)
        return cls(
            column.name, name, len(probe), probe[:_PROBE_WIDTH].astype(float).round(4).tolist()
        )

    def encode(self, column: Column, remarks: Remarks) -> Array:
        """A saved model's own record of its encoder is no request to download one."""
        name = _absolute(column.text_model) if column.text_model else self.model
        model, probe = _load(name, may_download=column.text_model is not None)
        if len(probe) != self.width or abs(probe[:_PROBE_WIDTH] - self.probe).max() > _TOLERANCE:
            raise ValueError(
                f"The text model {name!r} gives other vectors than the one in training, which "
                f"came from {self.model!r}. Pass that one's folder as text_model=, or train again"
            )
        codes, texts = column.distinct
        vectors = np.zeros((len(texts), self.width), np.float32)
        rows = np.flatnonzero(texts != "")
        for row, vector in zip(rows, self._vectors(model, texts[rows]), strict=True):
            vectors[row] = np.frombuffer(vector, np.float32)
        return vectors[codes]

    def output_names(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(self.width)]

    def outcome(self) -> str:
        return f"text, by {self.model}"

    def _vectors(self, model: Any, texts: Array) -> list[bytes]:
        """From the cache, which keeps a hash of each text and never the text."""
        encoder = f"{self.probe} {model.max_seq_length}"
        keys = [hashlib.sha256(f"{encoder} {text}".encode()).digest() for text in texts]
        with contextlib.closing(_open_cache()) as cache:
            query = "SELECT vector FROM vectors WHERE key = ?"
            found = {key: row[0] for key in keys for row in cache.execute(query, [key])}
            missing = [row for row, key in enumerate(keys) if key not in found]
            title = f"Encoding {self.name!r}"
            with tqdm(None, title, len(missing), unit="text", delay=1, disable=None) as bar:
                for start in range(0, len(missing), _CHUNK):
                    rows = missing[start : start + _CHUNK]
                    vectors = _encode(model, texts[rows].tolist())
                    new = {
                        keys[row]: each.tobytes() for row, each in zip(rows, vectors, strict=True)
                    }
                    found |= new
                    with contextlib.suppress(sqlite3.OperationalError), cache:  # As on a full disk.
                        cache.executemany("REPLACE INTO vectors VALUES (?, ?)", new.items())
                    bar.update(len(rows))
        return [found[key] for key in keys]


def _absolute(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


@lru_cache(1)
def _load(name: str, may_download: bool) -> tuple[Any, Array]:
    """The model, and its vector of the probe."""
    require("text")
    from sentence_transformers import SentenceTransformer

    for is_local in (True, False) if may_download else (True,):
        try:
            model = SentenceTransformer(name, trust_remote_code=False, local_files_only=is_local)
            return model, _encode(model, [_PROBE])[0]
        except Exception as error:  # The hub, the network and the files have none in common.
            reason = str(error).strip().partition("\n")[0]
    remedy = "Check the name and the network, or download it elsewhere and pass its folder"
    if not may_download:
        remedy = "To download it, pass its name, and otherwise its folder,"
    raise OSError(f"The text model {name!r} cannot be loaded ({reason}). {remedy} as text_model=")


def _encode(model: Any, texts: list[str]) -> Array:
    vectors = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)


def _open_cache() -> sqlite3.Connection:
    from huggingface_hub.constants import HF_HOME

    folder = Path(os.environ.get("PYG_DUALGCN_CACHE") or Path(HF_HOME, "pyg_dualgcn"))
    table = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache = sqlite3.connect(folder / "texts.sqlite")
        cache.execute(table)
    except (OSError, sqlite3.Error):  # A read-only or damaged cache only costs time.
        cache = sqlite3.connect(":memory:")
        cache.execute(table)
    return cache
