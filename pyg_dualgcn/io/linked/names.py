"""What the names of tables and columns say about keys."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_ID = {"id", "uid", "uuid", "guid", "key", "fk", "pk", "sk"}
_MAYBE_ID = {"code", "no", "nr", "num", "number", "ref", "name"}
_ENDS_LIKE_ID = re.compile(
    r".?.?id|.*(paid|grid|valid|acid|fluid|liquid|solid|humid|rapid|void|covid|brid|roid|lipid|"
    r"caid|orbid)"
)
_ROLES = re.compile(
    "sender|receiver|recipient|from|to|source|target|src|dst|dest|destination|origin|orig|payer|"
    "payee|buyer|seller|follower|followee|followed|caller|callee|home|away|winner|loser|citing|"
    r"cited|\d"
)
_PERSON = re.compile(
    ".*(by|owner|author|creator|assignee|assignedto|editor|reviewer|rep|agent|friend|manager|mgr|"
    "boss|supervisor|reportsto|referrer)"
)
_PEOPLE = re.compile("(user|emp|employee|staff|member|person|people)s?")
_ROW = re.compile("|entity|row|record|rec|object|seq|serial|line")  # Any table may number these.
_TYPE = {"type", "kind", "table", "model", "class"}
_PART = re.compile(
    r"\d{4,}|q|part|train(ing)?|test(ing)?|val(id(ation)?)?|holdout|old|new|archived?|"
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sep|oct|nov|dec)(.*ber)?"
)
_UPWARDS = re.compile("parent|manager|mgr|boss|supervisor|reportsto|replyto|referredby|referrer")


@lru_cache(2**14)
def key_words(name: str) -> list[str]:
    """``OwnerUserID``, ``owner_user_id`` and ``owner_userid`` are all owner, user, id."""
    name = re.sub(r"(?i)^[a-z]{1,2}_([a-z]{4,})key$", r"\1_key", name)  # As in `o_custkey`.
    name = re.sub(r"(?<=_id|.I[dD])s$", "", name)
    *first, last = [word.casefold() for word in _WORD.findall(name)] or [name]
    if last.endswith("id") and last not in _ID and not _ENDS_LIKE_ID.fullmatch(last):
        return [*first, last[:-2], "id"]
    return [*first, last]


@lru_cache(2**14)
def is_id(column: str) -> bool:
    parts = key_words(column)
    is_reference = len(parts) > 1 and (parts[0] == "fk" or parts[-1] in (*_ID, "by", "via"))
    return is_reference or bool({*parts} & (_ID - {"key", "pk", "sk"})) or is_upwards(column)


@lru_cache(2**14)
def subject(column: str) -> list[str]:
    """The words that say what it identifies."""
    parts = [word for word in key_words(column) if word not in _ID]
    return parts[:-1] if parts == key_words(column) and parts[-1] in _MAYBE_ID else parts


def may_be_id(column: str) -> bool:
    return is_id(column) or key_words(column)[-1] in _MAYBE_ID


def may_be_scope(column: str) -> bool:
    """Whether it is like ``shop_id`` or ``season``, within which numbers may start again."""
    return may_be_id(column) or key_words(column)[-1] in ("year", "season", "date")


def kind(table: str, column: str) -> str:
    """A name for the things that it identifies."""
    return f"{table}_party" if is_role(column) else "_".join(without_role(column)) or column


def without_role(column: str) -> list[str]:
    """``from_account_id`` and ``to_account_id`` both identify an account."""
    return [word for word in subject(column) if not _ROLES.fullmatch(word)]


def is_role(column: str) -> bool:
    """Whether it is like ``sender``, which does not say what it refers to."""
    has_only_roles = bool(subject(column)) and not without_role(column)
    return has_only_roles and (is_id(column) or not column.isdigit())


def is_upwards(column: str) -> bool:
    """Whether it is like ``ReportsTo``, which refers to its own table."""
    return bool(_UPWARDS.fullmatch("".join(subject(column)).removeprefix("in")))


def is_person(column: str) -> bool:
    """As ``author_id`` may be one of the ``users``."""
    return bool(_PERSON.fullmatch("".join(subject(column))))


def are_people(table: str) -> bool:
    return bool(_PEOPLE.fullmatch(key_words(table)[-1]))


def is_type_of(other: str, column: str) -> bool:
    """As ``item_type`` is of ``item_id``, and ``content_type_id`` of ``object_id``."""
    *first, last = subject(other) or [""]
    is_pair = first == subject(column) or subject(column) == ["object"]
    return last in _TYPE and is_id(column) and bool(subject(column)) and is_pair


def is_class_of(text: str, table: str) -> bool:
    """As ``Post`` and ``App\\Models\\Post`` are of ``posts``."""
    return table_stem(table) in (table_stem(text), table_stem(re.split(r"[\\:.]", text)[-1]))


def without_part(table: str, key: list[str]) -> str:
    """``orders`` for ``orders_2023``, ``orders_test``, or ``orders_2`` with an ``order_id``."""
    words = key_words(table)
    whole = "_".join(word for word in words if not (word.isdigit() or _PART.fullmatch(word)))
    is_part = any(map(_PART.fullmatch, words)) or (key and likeness(key[0], whole) == 3)
    return whole if is_part else table


def key_likeness(column: str, key: str) -> int:
    """For the key ``cust_id``, 3 for ``CustId`` and 2 for ``new_cust_id``."""
    mine, theirs = "".join(key_words(column)), "".join(key_words(key))
    if _ROW.fullmatch("".join(subject(key))):
        return 0
    return 3 if mine == theirs else 2 * (is_id(key) and mine.endswith(theirs))


def syllables(name: str) -> set[str]:
    """Names that have any likeness share one of these."""
    return {_stem(word)[:3] for word in subject(name)} | {column_stem(name)[-3:]} - {""}


def split_prefix(table: str) -> tuple[str, str]:
    """``shop`` and ``order_items``, of ``shop_order_items``."""
    first, *rest = key_words(table)
    return _stem(first), "_".join(rest)


@lru_cache(2**14)
def table_stem(table: str) -> str:
    return _stem("".join(key_words(table)))


@lru_cache(2**14)
def column_stem(column: str) -> str:
    return _stem("".join(subject(column)))


def likeness(column: str, table: str) -> int:
    """For ``customers``, 3 for ``customer_id``, 2 for ``new_customer_id`` and 1 for ``cust_id``."""
    mine, theirs = subject(column), key_words(table)
    if not mine:
        return 0
    # Some databases fold `InvoiceLineId` to lower case.
    if _singular(mine) == _singular(theirs) or column_stem(column) == table_stem(table):
        return 3
    if is_id(column) and _singular(without_role(column)).endswith(_singular(theirs)):
        return 2
    is_short_form = len(mine) == 1 and len(mine[0]) > 2 and theirs[-1].startswith(mine[0])
    has_role = _singular(without_role(column)) == _singular(theirs)  # As in `home_team`.
    return int(is_short_form or has_role or _singular(mine) in _singular(theirs))


def _singular(parts: list[str]) -> str:
    return f" {' '.join(map(_stem, parts))} "


@lru_cache(2**14)
def _stem(word: str) -> str:
    """What ``category`` and ``categories`` share, as do ``status`` and ``statuses``."""
    singular = re.sub(r"(?<=[sxzho])[ei]s?$", "", re.sub("ies?$", "y", word)).rstrip("s")
    return "person" if word == "people" else singular or word
