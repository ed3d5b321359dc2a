"""What the names of tables and columns say about keys."""

import re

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
_PERSON = re.compile(".*(by|owner|author|creator|assignee|editor|reviewer|rep|agent|friend)")
_PEOPLE = re.compile("(user|employee|staff|member|person|people)s?")
_UPWARDS = re.compile("parent|manager|mgr|boss|supervisor|reportsto|replyto|referredby|referrer")


def words(name: str) -> list[str]:
    """``OwnerUserID``, ``owner_user_id`` and ``owner_userid`` are all owner, user, id."""
    name = re.sub(r"(?i)^[a-z]{1,2}_([a-z]{4,})key$", r"\1_key", name)  # As in `o_custkey`.
    *first, last = [word.casefold() for word in _WORD.findall(name)] or [name]
    if last.endswith("id") and last not in _ID and not _ENDS_LIKE_ID.fullmatch(last):
        return [*first, last[:-2], "id"]
    return [*first, last]


def is_id(column: str) -> bool:
    parts = words(column)
    is_reference = len(parts) > 1 and (parts[0] == "fk" or parts[-1] in (*_ID, "by", "via"))
    return is_reference or bool({*parts} & (_ID - {"key", "pk", "sk"})) or is_upwards(column)


def subject(column: str) -> list[str]:
    """The words that say what it identifies."""
    parts = [word for word in words(column) if word not in _ID]
    return parts[:-1] if parts == words(column) and parts[-1] in _MAYBE_ID else parts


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


def may_be_person(column: str, table: str) -> bool:
    """As ``author_id`` may be one of the ``users``."""
    return bool(_PERSON.fullmatch("".join(subject(column))) and _PEOPLE.fullmatch(words(table)[-1]))


def likeness(column: str, table: str) -> int:
    """For ``customers``, 3 for ``customer_id``, 2 for ``new_customer_id`` and 1 for ``cust_id``."""
    mine, theirs = subject(column), words(table)
    if not mine:
        return 0
    # Some databases fold `InvoiceLineId` to lower case.
    if _singular(mine) == _singular(theirs) or _stem("".join(mine)) == _stem("".join(theirs)):
        return 3
    if is_id(column) and _singular(without_role(column)).endswith(_singular(theirs)):
        return 2
    is_short_form = len(mine) == 1 and len(mine[0]) > 2 and theirs[-1].startswith(mine[0])
    return int(is_short_form or _singular(mine) in _singular(theirs))


def _singular(parts: list[str]) -> str:
    return f" {' '.join(map(_stem, parts))} "


def _stem(word: str) -> str:
    """What ``category`` and ``categories`` share, as do ``status`` and ``statuses``."""
    return "person" if word == "people" else word.rstrip("eisy") or word
