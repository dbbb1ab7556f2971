"""What a file of hosts may say. A stand-in for `ssh` records its arguments, and reaches nothing."""

import json
import os
import subprocess
import sys

import pytest

from .launched import refused, unstarted


@pytest.fixture
def cluster(tmp_path):
    script = f"import json, sys\njson.dump(sys.argv[1:], open({str(tmp_path / 'args')!r}, 'w'))"
    (tmp_path / "ssh").write_text(f"#!{sys.executable}\n{script}\nsys.exit('no \\x1b[2J route')\n")
    (tmp_path / "ssh").chmod(0o700)
    environment = {name: value for name, value in os.environ.items() if "SLURM" not in name}
    with unstarted(environment=environment | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as new:
        yield new
        (new.folder / "launch.json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no `hosts`"),
        ("hosts = []", "1 to 64"),
        ("hosts = [", "line 1"),
        ('hosts = "a"', "must be a list"),
        ('hosts = ["a", "a"]', "twice"),
        ('hosts = ["-oPort=1"]', "may have letters"),
        ('hosts = ["-v"]', "may have letters"),
        ('hosts = ["a b"]', "may have letters"),
        ('hosts = ["a$(true)"]', "may have letters"),
        ('hosts = [".."]', "may have letters"),
        ('hosts = ["a"]\nuser = "-v"', "line 2"),
        ('hosts = ["a"]\nprogram = "-v"', "may have letters"),
        ('hosts = ["a"]\ndata = "here"', "absolute"),
        ('hosts = ["a"]\ndata = "/a\\nb"', "one line"),
        ('hosts = ["a"]\nnode = 2', "not a setting"),
        ('hosts = ["a"]\nnodes = -1', "whole number"),
        ('hosts = ["a"]\nnodes = 0', "1 to 64 nodes"),
        ('hosts = ["a", "b"]\nnodes = 64', "1 to 64 nodes"),
        ('hosts = ["a"]\nport = 65536', "whole number"),
        ('hosts = ["a"]\nhost_memory = "99999999999TiB"', "number of bytes"),
        ('hosts = ["a"]\ntrusted_fabric = 1', "true or false"),
        ('hosts = ["a"]\nlauncher = "srun"', "in a Slurm job"),
        ("[[hosts]]\nnodes = 1", "without a name"),
        pytest.param("a." * 16_000 + "b = 1", "hosts.toml", id="dotted"),
        pytest.param("a = " + "[" * 30_000, "line 1", id="nested"),
        pytest.param("#" * 40_000, "more than", id="long"),
    ],
)
def test_a_bad_file_is_refused_before_any_host_is_asked(cluster, tmp_path, text, cause):
    (tmp_path / "hosts.toml").write_text(text)
    refused(cluster, "invalid", cause, "up", tmp_path / "hosts.toml")
    assert not (tmp_path / "args").exists()


def test_a_hosts_settings_come_before_the_files_and_paths_stay_text(cluster, tmp_path):
    program = '/opt/it\'s a \\ $(echo x) `echo y`; "z"/roost'
    (tmp_path / "hosts.toml").write_text(f"""
        program = {json.dumps(program)}
        user = "everyone"
        host_memory = "2 GB"
        [[hosts]]
        name = "a"
        user = "ann"
        ssh_port = 2222
        device_memory = "3GiB"
    """)
    refused(cluster, "unavailable", "no ?[2J route", "up", tmp_path / "hosts.toml")
    *options, end, host, command = json.loads((tmp_path / "args").read_text())
    assert (options[-4:], end, host) == (["-l", "ann", "-p", "2222"], "--", "a")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert words.splitlines() == [program, "agent"]
