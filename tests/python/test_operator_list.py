"""docs/operators.md lists the operators that exist. Run this file as a script to rewrite it."""

import pathlib
import re
import textwrap

import roost

MANUAL = pathlib.Path(__file__).parents[2] / "docs/operators.md"


def current_manual():
    listing = f"```text\n{textwrap.fill(' '.join(roost.operators()), 100)}\n```"
    text, count = re.subn(r"```text\n.*?```", listing, MANUAL.read_text("utf-8"), flags=re.DOTALL)
    assert count == 1
    return text


def test_the_manual_lists_every_operator():
    assert MANUAL.read_text("utf-8") == current_manual()


if __name__ == "__main__":
    MANUAL.write_text(current_manual(), "utf-8")
