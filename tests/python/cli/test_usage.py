"""Help, the version, and mistakes in a command line."""

import pytest

import roost

from .program import refused, run


@pytest.mark.parametrize(
    "command", ["", "serve", "put", "get", "ls", "rm", "load", "search", "run", "explain", "backup", "top"]
)
def test_help_has_examples(command):
    result = run(*command.split(), "--help")
    assert result.returncode == 0
    assert f"Examples:\n  roost {command}" in result.stdout


def test_the_program_and_the_package_have_one_version():
    assert run("--version").stdout.split()[-1] == roost.__version__


def test_usage_errors_name_the_argument():
    refused("invalid", "command")
    refused("invalid", "frob", "frob")
    refused("invalid", "file", "put", "w")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", "1.5")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", 2**70)
    refused("invalid", "--if-version", "put", "w", "w.npy", "--if-version=-1")
