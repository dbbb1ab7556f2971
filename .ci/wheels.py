"""Prints the requirements of the named groups of pyproject.toml: `build`, or any extra."""

import sys
import tomllib
from pathlib import Path

with (Path(__file__).parent.parent / "pyproject.toml").open("rb") as file:
    settings = tomllib.load(file)
groups = settings["project"]["optional-dependencies"]
groups["build"] = settings["build-system"]["requires"] + settings["project"]["dependencies"]
for name in sys.argv[1:]:
    print(*groups[name], sep="\n")
