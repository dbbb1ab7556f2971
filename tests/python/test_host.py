"""Roost shares a process with a host application, or with other libraries, and disturbs neither."""

import subprocess
import sys

import pytest

import neighbours
from sample_files import write_samples

CONTENT = "host: the nearest row is 42\nhost: nothing was disturbed\n"


def check_host(*arguments, program="roost_example_host"):
    done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr, done.returncode) == (CONTENT, "", 0)


def test_a_node_leaves_its_host_as_it_was(tmp_path):
    check_host(tmp_path)
    check_host(tmp_path)  # Now there is data to load.


def test_so_does_a_client(serve):
    with serve() as (address, _):
        check_host(address)


@pytest.mark.parametrize("order", neighbours.ORDERS, ids="-".join)
def test_libraries_are_imported_in_any_order(order, tmp_path):
    write_samples(tmp_path)
    subprocess.run([sys.executable, neighbours.__file__, *order], cwd=tmp_path, check=True)
