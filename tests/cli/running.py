import csv
import shlex

from click.testing import CliRunner

from pyg_dualgcn.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def succeeds(line):
    done = run(line)
    assert done.exit_code == 0, done.output
    return done.output


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
