"""What the names of tables and columns say about keys."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_ID = {"id", "uuid", "guid", "key", "fk", "pk", "sk"}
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
_UPWARDS = re.compile("parent|manager|mgr|boss|supervisor|reportsto|replyto|referredby|referrer")


def words(name: str) -> list[str]:
    """``OwnerUserID``, ``owner_user_id`` and ``owner_userid`` are all owner, user, id."""
    *first, last = [word.casefold() for word in _WORD.findall(name)] or [name]
    if last.endswith("id") and last not in _ID and not _ENDS_LIKE_ID.fullmatch(last):
        return [*first, last[:-2], "id"]
    return [*first, last]


def is_id(column: str) -> bool:
    parts = words(column)
    is_reference = len(parts) > 1 and (parts[0] in ("id", "fk") or parts[-1] in ("by", "via"))
    return is_reference or (parts != ["key"] and bool(_ID & {*parts[-2:]})) or is_upwards(column)


def subject(column: str) -> list[str]:
    """The words that say what it identifies."""
    parts = [word for word in words(column) if word not in _ID]
    return parts[:-1] if parts == words(column) and parts[-1] in _MAYBE_ID else parts


def without_role(column: str) -> list[str]:
    """``from_account_id`` and ``to_account_id`` both identify an account."""
    return [word for word in subject(column) if not _ROLES.fullmatch(word)]


def is_role(column: str) -> bool:
    """Whether it is like ``sender``, which does not say what it refers to."""
    return not without_role(column) and not "".join(subject(column) or "0").isdigit()


def is_upwards(column: str) -> bool:
    """Whether it is like ``ReportsTo``, which refers to its own table."""
    return bool(_UPWARDS.fullmatch("".join(subject(column)).removeprefix("in")))


def likeness(column: str, table: str) -> int:
    """3 for ``user_id`` and ``users``, 2 for ``owner_user_id``, 1 for ``dim_users``, else 0."""
    mine, theirs = _singular(subject(column)), _singular(words(table))
    if not mine:
        return 0
    # Some databases fold `InvoiceLineId` to lower case.
    if (
        _singular(["".join(subject(column))]) == _singular(["".join(words(table))])
        or mine == theirs
    ):
        return 3
    if is_id(column) and f" {' '.join(theirs)} " in f" {' '.join(mine)} ":
        return 2
    return int(f" {' '.join(mine)} " in f" {' '.join(theirs)} ")


def _singular(parts: list[str]) -> list[str]:
    """A stem that ``category`` and ``categories`` share, as do ``status`` and ``statuses``."""
    return ["person" if word == "people" else word.rstrip("eisy") or word for word in parts]
