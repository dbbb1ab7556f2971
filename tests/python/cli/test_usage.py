"""Help, the version, and mistakes in a command line."""

import re
from pathlib import Path

import roost

from .program import STATUS, refused, run

DOCS = Path(__file__).parents[3] / "docs"


def commands(*parents):
    """Every command that the help lists, with those within it."""
    section = run(*parents, "--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", section, re.MULTILINE):
        yield (*parents, name)
        yield from commands(*parents, name)


def test_every_command_has_examples_json_and_a_place_in_the_manual():
    every = list(commands())
    assert {("serve",), ("load",), ("backup",)} <= set(every)
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    for command in every:
        words = " ".join(command)
        result = run(*command, "--help")
        assert result.returncode == 0
        assert f"  roost {words}" in result.stdout.partition("Examples:\n")[2], words
        assert "--json" in result.stdout, words
        assert re.search(rf"(`|roost ){words}\b", manual), f"{words} is not in docs/"
        refused("invalid", "--help`", *command, "--no-such-option")


def test_the_options_in_examples_exist():
    common = run("--help").stdout
    for command in commands():
        options, _, examples = run(*command, "--help").stdout.partition("Examples:\n")
        for line in examples.replace("\\\n", " ").splitlines():
            if line.startswith(f"  roost {' '.join(command)} ") and "Subcommands:" not in options:
                for option in re.findall(r" (--[a-z-]+)", line.partition("|")[0]):
                    assert option in options + common, line


def test_exit_statuses_are_in_the_help_and_the_manual():
    text, manual = run("--help").stdout, (DOCS / "cli.md").read_text(encoding="utf-8")
    for kind, status in STATUS.items():
        assert f"{status} {kind}" in text
        assert f"| {status} | `{kind}` |" in manual


def test_the_program_and_the_package_have_one_version():
    assert run("--version").stdout.split()[-1] == roost.__version__


def test_usage_errors_name_the_argument():
    refused("invalid", "command")
    refused("invalid", "frob", "frob")
    refused("invalid", "file", "put", "w")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", "1.5")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", 2**70)
    refused("invalid", "--if-version", "put", "w", "w.npy", "--if-version=-1")
