"""A page with a card for each node: its text, lists of related nodes, and a form for its label."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pyg_dualgcn.cells import inert
from pyg_dualgcn.report.page import fitting_texts, write_page


class Subject(NamedTuple):
    """A node, or a feature."""

    name: str
    label: str = ""
    text: str = ""


class Line(NamedTuple):
    subject: Subject
    share: float | None = None  # Drawn as a bar.
    note: str = ""


class Card(NamedTuple):
    subject: Subject
    verdict: str
    lists: Mapping[str, Sequence[Line]]
    given: Sequence[str] = ()  # A cell for each of the form's columns.
    suggested: Sequence[str] = ()


class Form(NamedTuple):
    """How a label is entered, and the file that the entries make."""

    kind: str  # "class", "tags" in one column, "flags" in a column each, or "amounts".
    columns: Sequence[str]
    names: Sequence[str]
    file: str


def write_cards(
    path: Path,
    title: str,
    sources: Sequence[str],
    lead: str,
    cards: Sequence[Card],
    form: Form | None = None,
) -> None:
    numbers: dict[Subject, int] = {}  # A node may be on many cards, and is stored once.

    def number(subject: Subject) -> int:
        return numbers.setdefault(subject, len(numbers))

    shown = [
        card._asdict()
        | {
            "subject": number(card.subject),
            "id": inert(card.subject.name),
            "lists": [
                (heading, [(number(subject), share, note) for subject, share, note in lines])
                for heading, lines in card.lists.items()
                if lines
            ],
        }
        for card in cards
    ]
    texts = fitting_texts([subject.text for subject in numbers])
    subjects = [each._replace(text=text) for each, text in zip(numbers, texts, strict=True)]
    # Browsers give all local files one store, so the key tells this page's entries from others'.
    identity = json.dumps([form, [(card.subject, card.given) for card in cards]])
    key = f"pyg-dualgcn {hashlib.sha256(identity.encode()).hexdigest()}"
    data = {"subjects": subjects, "cards": shown, "form": form and form._asdict(), "key": key}
    write_page(path, "nodes", title, sources, lead=lead, form=form, data=data)
