"""Free text, in any script."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pyg_dualgcn.tables.encoders.base import Column, Encoder, Remarks

_MOST_WORDS = 10_000
_SHORT = 25  # Words in a text, on average.
_FEW_TEXTS = 20  # Among so few, a word's count says nothing of its use.
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no blank between words, and Korean
# none before its particles. Pairs of characters stand in for their words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# Vowel signs and accents, which `\w` would take for the end of a word.
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_MARKS}]){{2,}})")


def words_of(text: str) -> list[str]:
    """Saved models hold these, so a change needs a new type of column."""
    words = []
    for run, word in _TOKEN.findall(text.casefold()):
        words += [word] if word else [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
    return words


def ngrams_of(text: str) -> list[str]:
    """Its words and their runs of two and three letters, as in ``…ard…``. Short texts share few
    words, and these let ``card`` meet ``cards`` and ``crad``."""
    words = words_of(text)
    padded = [f" {word} " for word in words if len(word) > 2]
    runs = (word[at : at + n] for word in padded for n in (2, 3) for at in range(len(word) - n + 1))
    return [*words, *(f"…{run}…" for run in runs)]


@dataclass
class TextEncoder(Encoder):
    kind: ClassVar[str] = "text"
    words: list[str]
    idf: list[float]
    ngrams: bool = False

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
        texts = sorted(column.counts)
        is_short = sum(len(words_of(text)) for text in column.sample) < _SHORT * len(column.sample)
        least = 2 if len(texts) > _FEW_TEXTS else 1
        vectorizer = _vectorizer(is_short, min_df=least, max_features=_MOST_WORDS)
        try:
            vectorizer.fit(texts)
        except ValueError:  # No word occurs twice.
            return cls(column.name, [], [])
        words = vectorizer.get_feature_names_out().tolist()
        return cls(column.name, words, vectorizer.idf_.tolist(), is_short)

    def encode(self, column: Column, remarks: Remarks) -> Any:
        vectorizer = _vectorizer(self.ngrams, vocabulary=self.words)
        vectorizer.idf_ = np.array(self.idf, np.float32)
        codes, texts = column.distinct
        rows = vectorizer.transform(texts)[codes]
        whole = rows[:, [at for at, word in enumerate(self.words) if word[0] != "…"]]
        if column.counts.total() > 2 * np.count_nonzero(np.diff(whole.indptr)):
            remarks.notes.append(f"Most texts in {self.name!r} have no word that the model knows")
        return rows

    def output_names(self) -> list[str]:
        return [f"{self.name}: {word}" for word in self.words]

    def outcome(self) -> str:
        return f"text of {len(self.words):,} words{' and parts of words' if self.ngrams else ''}"


def _vectorizer(ngrams: bool, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    fixed = {"lowercase": False, "token_pattern": None, "sublinear_tf": True, "dtype": np.float32}
    return TfidfVectorizer(tokenizer=ngrams_of if ngrams else words_of, **fixed, **options)
