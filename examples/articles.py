"""Made-up articles and the links between them, for the tutorial in ``docs/tutorial.md``.

``python examples/articles.py`` writes the two tables to the current folder, with no labels.
``python examples/articles.py FILE`` stands in for the person who fills in that file's labels.
"""

import csv
import random
import sys
from pathlib import Path

TOPICS = {
    "cooking": "oven dough sauce garlic simmer recipe butter roast spice kitchen flour soup",
    "gardening": "soil seedling compost prune hedge blossom roots weeds mulch frost bulbs spade",
    "music": "chord melody choir violin tempo album rhythm concert drums tune band piano",
    "sailing": "mast harbour anchor tide keel rudder regatta crew mooring hull knots breeze",
}
COMMON = (
    "morning weekend friends advice beginner notes season mistake guide story family evening "
    "summer winter village lesson budget habit question plan idea journey neighbour holiday"
)
SIZE = 600


def topic_of(article: int) -> str:
    return random.Random(article).choice(list(TOPICS))


def write_tables() -> None:
    chance, every_word = random.Random(0), " ".join([*TOPICS.values(), COMMON, COMMON]).split()
    articles, links = [["id", "text"]], [["source", "target"]]
    for article in range(SIZE):
        own = TOPICS[topic_of(article)].split()
        words = [chance.choice(own if chance.random() < 0.4 else every_word) for _ in range(14)]
        articles.append([f"a{article}", " ".join(words).capitalize() + "."])
        for other in chance.sample(range(SIZE), 8):
            if topic_of(other) == topic_of(article) or chance.random() < 0.08:
                links.append([f"a{article}", f"a{other}"])
    write(Path("articles.csv"), articles)
    write(Path("links.csv"), links)


def fill_in(path: Path) -> None:
    """Like a person, it slips once when it first labels a file."""
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    is_new = not any(row[1] for row in rows)
    for row in rows:
        row[1] = topic_of(int(row[0].removeprefix("a")))
    if is_new:
        rows[-1][1] = next(topic for topic in TOPICS if topic != rows[-1][1])
    write(path, [header, *rows])


def write(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def main(file: str | None = None) -> None:
    if file is None:
        write_tables()
    else:
        fill_in(Path(file))


if __name__ == "__main__":
    main(*sys.argv[1:])
