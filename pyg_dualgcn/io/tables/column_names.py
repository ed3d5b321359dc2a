"""What a column's name suggests. Names match by whole words: ``account`` is no ``count``."""

import re

HEADING = re.compile(
    r"[~:_]?((source|target|from|to|src|dst|dest|head|tail|start|end|citing|cited|id|node|vertex"
    r"|name)[ _]?(node|id|nodeid)?|(id|node|vertex)[ _]?[12ab])",
    re.IGNORECASE,
)
ID_WORDS = {"id", "key", "index", "idx", "no", "uuid", "rowid"}
TIME_WORDS = {"time", "timestamp", "date", "datetime", "year", "ts"}
AMOUNT_WORDS = {"weight", "strength", "score", "rating", "count", "amount", "value", "cost"}


def words(name: str) -> list[str]:
    """Of ``zipCode``, ``zip_code`` or ``ZIP code 2``, without a type as in ``size:int``."""
    name = re.sub(r"(?i):(int|long|float|double|string)$|\(.*\)", "", name)
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def ends_with(name: str, wanted: set[str]) -> bool:
    """Whether the last word, which says what a column holds, is one of these or its plural."""
    return any({word, word.removesuffix("s")} & wanted for word in words(name)[-1:])


def is_id_name(name: str) -> bool:
    return bool(HEADING.fullmatch(name)) or ends_with(name, ID_WORDS)
