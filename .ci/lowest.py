"""Prints the lowest version of each requirement in pyproject.toml, as pip takes it.

The arguments name extras to include.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    bound = re.match(r"([\w.-]+)>=([\d.]+)", requirement)
    if bound is None:
        sys.exit(f"{requirement} has no lower bound")
    print("==".join(bound.groups()))
