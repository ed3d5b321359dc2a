"""Free text in any script, by TF-IDF or by a model of sentence-transformers."""

import contextlib
import hashlib
import os
import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from tqdm import tqdm

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.extras import require
from pyg_dualgcn._backend.messages import argument, noted
from pyg_dualgcn.io.tables.encoders.base import Column, Encoder

_MOST_WORDS = 10_000
_SHORT = 25  # Words in a text, on average.
_RUNS, _RUNS_OF_FORMAT_3 = (3, 4, 5), (2, 3)  # Their lengths. Saved models rely on both.
_STOP_WEIGHT = 0.5  # "How" and "not" say little of a short text's topic, but much of its intent.
_FEW_TEXTS = 20  # Among so few, a word's count says nothing of its use.
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no blank between words, and Korean
# none before its particles. Pairs of characters stand in for their words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# Vowel signs and accents, which `\w` would take for the end of a word.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_MARKS}]){{2,}})")
# Saved models hold the start of this sentence's vector, which tells one encoder from another.
_PROBE, _PROBE_WIDTH, _TOLERANCE = "On 3 May, Zoë's card was not accepted.", 32, 1e-3
_BFLOAT_TOLERANCE = 5e-3  # For models saved without `max_tokens`, which may have run in bfloat16.
_CHUNK = 512  # Texts, after which an interrupted run has lost nothing.


def words_of(text: str) -> list[str]:
    """Saved models hold these, so a change needs a new type of column."""
    words = []
    for run, word in _TOKEN.findall(text.casefold()):
        words += [word] if word else [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
    return words


def runs_of(text: str, lengths: tuple[int, ...]) -> list[str]:
    """Its words' runs of letters, as in ``…ard…``. Short texts share few words, and these let
    ``card`` meet ``cards``."""
    return [run for word in words_of(text) if len(word) > 2 for run in _runs(word, lengths)]


@lru_cache(2**14)
def _runs(word: str, lengths: tuple[int, ...]) -> list[str]:
    padded = f" {word} "
    return [f"…{padded[at : at + n]}…" for n in lengths for at in range(len(padded) - n + 1)]


@dataclass
class TextEncoder(Encoder):
    kind: ClassVar[str] = "text"
    words: list[str]  # With any runs of letters.
    idf: list[float]
    ngrams: bool = False
    balanced: bool = False  # The words weigh as much as the runs, of which there are far more.

    @classmethod
    def suits(cls, column: Column) -> bool:
        """Names have two words, and addresses on the web have no blanks."""
        lengths = [
            len(words_of(text[:200])) if re.search(rf"[\s{_UNSPACED}]", text) else 1
            for text in column.sample
        ]
        return sum(lengths) > 2.5 * len(lengths)

    @classmethod
    def fitted(cls, column: Column) -> Self:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        texts, words, idf = sorted(column.counts), [], []
        is_short = sum(len(words_of(text)) for text in column.sample) < _SHORT * len(column.sample)
        is_short = is_short and not column.whole_words
        options = {"min_df": 2 if len(texts) > _FEW_TEXTS else 1, "max_features": _MOST_WORDS}
        tokenizers: list[Callable[[str], list[str]]] = [words_of, partial(runs_of, lengths=_RUNS)]
        for tokenizer in tokenizers if is_short else [words_of]:
            with contextlib.suppress(ValueError):  # Nothing occurs twice.
                block = _vectorizer(tokenizer, **options).fit(texts)
                words += block.get_feature_names_out().tolist()
                idf += block.idf_.tolist()
        if is_short:
            weights = [_STOP_WEIGHT if word in ENGLISH_STOP_WORDS else 1 for word in words]
            idf = np.multiply(idf, weights).tolist()
        return cls(column.name, words, idf, is_short, balanced=is_short)

    def encode(self, column: Column) -> Any:
        from sklearn.preprocessing import normalize

        lengths = (_RUNS if self.balanced else _RUNS_OF_FORMAT_3) if self.ngrams else ()
        vectorizer = _vectorizer(
            lambda text: words_of(text) + runs_of(text, lengths), vocabulary=self.words
        )
        vectorizer.idf_ = np.array(self.idf, np.float32)
        codes, texts = column.distinct
        rows, is_word = vectorizer.transform(texts), np.array([w[0] != "…" for w in self.words])
        if self.balanced:
            rows = normalize(sum(normalize(rows.multiply(each)) for each in (is_word, ~is_word)))
        rows = rows[codes]
        if column.counts.total() > 2 * np.count_nonzero(np.diff(rows[:, is_word].indptr)):
            noted(f"Most texts in {self.name!r} have no word that the model knows")
        return rows

    def output_names(self) -> list[str]:
        return [f"{self.name}: {word}" for word in self.words]

    def outcome(self) -> str:
        return f"text of {len(self.words):,} words{' and parts of words' if self.ngrams else ''}"


def _vectorizer(tokenizer: Callable[[str], list[str]], **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    fixed = {"lowercase": False, "token_pattern": None, "sublinear_tf": True, "dtype": np.float32}
    return TfidfVectorizer(tokenizer=tokenizer, **fixed, **options)


@dataclass
class PretrainedEncoder(Encoder):
    """It takes the place of TF-IDF when it is asked for."""

    kind: ClassVar[str] = "embedding"
    model: str
    width: int
    probe: list[float]
    max_tokens: int | None = None  # The probe is too short to show where long texts are cut.

    @classmethod
    def fitted(cls, column: Column) -> Self:
        assert column.text_model is not None
        name = _absolute(column.text_model)
        model, probe = _load(name, may_download=True)
        start = probe[:_PROBE_WIDTH].astype(float).round(4).tolist()
        return cls(column.name, name, len(probe), start, model.max_seq_length)

    def encode(self, column: Column) -> Array:
        """A saved model's own record of its encoder is no request to download one."""
        name = _absolute(column.text_model) if column.text_model else self.model
        model, probe = _load(name, may_download=column.text_model is not None)
        is_alike = len(probe) == self.width and self.max_tokens in (None, model.max_seq_length)
        tolerance = _TOLERANCE if self.max_tokens else _BFLOAT_TOLERANCE
        if not is_alike or abs(probe[:_PROBE_WIDTH] - self.probe).max() > tolerance:
            raise ValueError(
                f"The text model {name!r} gives other vectors than the one in training, which "
                f"came from {self.model!r}. Pass that one's folder as {argument('text_model')}, or "
                f"train again"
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
                    encoded = zip(rows, _encode(model, texts[rows].tolist()), strict=True)
                    new = {keys[row]: vector.tobytes() for row, vector in encoded}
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
            if is_local and not _knows_its_modules(name):
                raise OSError("it is not wholly in the cache")
            model = SentenceTransformer(name, trust_remote_code=False, local_files_only=is_local)
            # In bfloat16, a text's vector would depend on its batch and on the processor.
            return model.float(), _encode(model, [_PROBE])[0]
        except Exception as error:  # The hub, the network and the files have none in common.
            reason = str(error).strip().partition("\n")[0]
    remedy = "Check the name and the network, or download it elsewhere and pass its folder"
    if not may_download:
        remedy = "To download it, pass its name, and otherwise its folder,"
    raise OSError(
        f"The text model {name!r} cannot be loaded ({reason}). {remedy} as {argument('text_model')}"
    )


def _knows_its_modules(name: str) -> bool:
    """Where the cache cannot tell of ``modules.json``, the library builds another encoder."""
    from huggingface_hub import try_to_load_from_cache

    names = [name] if "/" in name else [name, f"sentence-transformers/{name}"]
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    found = (try_to_load_from_cache(each, "modules.json", cache) for each in names)
    return Path(name).is_dir() or any(found)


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
