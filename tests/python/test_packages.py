"""Each way of installing does the main job outside the checkout. Run by `./dev package --check`.

The job is the examples of three pages: the README's search, a model, a server with clients, and a
cluster. Those in a bare Debian need root.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import neighbours
import pages
from sample_files import ROOT, write_samples
from test_host import check_host

pytestmark = pytest.mark.package

DIST = ROOT / "dist"
JOB = ["README.md", "docs/install.md", "docs/cli.md"]
PYTHONS = os.environ.get("ROOST_TEST_PYTHONS", "python3").splitlines()
SYSTEM_PATH = "/usr/sbin:/usr/bin"
DEPENDENCIES = ["numpy", "ml_dtypes"]


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def job_folders(parent):
    """One for each page, with all that it takes to follow it."""
    for name in JOB:
        folder = parent / Path(name).stem
        folder.mkdir(parents=True)
        write_samples(folder)
        shutil.copy(ROOT / name, folder / "page.md")
        shutil.copy(pages.__file__, folder)
        yield folder


def do_job(prefix, parent, python, *flags):
    environment = {"PATH": f"{prefix}/bin:{SYSTEM_PATH}", "HOME": str(parent)}
    for folder in job_folders(parent):
        run(python, "pages.py", "page.md", *flags, cwd=folder, env=environment)


def new_environment(python, folder):
    """Gives a function that runs its `pip install`, which cannot see the build tree."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(python, "-m", "venv", folder, env=environment)
    return lambda *words: run(folder / "bin/pip", "install", *words, env=environment)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_wheel(python, tmp_path):
    install = new_environment(python, tmp_path / "env")
    install(*DEPENDENCIES)
    install("--no-index", "--find-links", DIST, "roost")
    do_job(tmp_path / "env", tmp_path, tmp_path / "env/bin/python")


def test_pip_builds_the_last_commit(tmp_path):
    new_environment(PYTHONS[0], tmp_path / "env")(f"git+{ROOT.as_uri()}")
    do_job(tmp_path / "env", tmp_path, tmp_path / "env/bin/python")


def test_a_wheel_has_the_licences_of_its_libraries_and_none_of_nvidias():
    names = [name for path in DIST.glob("roost-*.whl") for name in zipfile.ZipFile(path).namelist()]
    for library in ("librocksdb", "libcaf", "libdnnl", "libcapnp", "libssl", "libbz2"):
        assert any(name.startswith(f"roost.libs/{library}") for name in names)
        assert any(f".dist-info/licenses/{library}" in name for name in names)
    assert [name for name in names if re.search(r"/lib(cuda|cublas|cudnn|nvrtc|nccl)", name)] == []


@pytest.fixture(scope="module")
def beside_wheel(tmp_path_factory):
    """Runs this Python, with all its packages, but with the wheel's `roost`."""
    folder = tmp_path_factory.mktemp("wheel")
    write_samples(folder)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"]
    run(*pip, "--target", folder / "site", "--find-links", DIST, "roost")
    environment = {**os.environ, "PYTHONPATH": str(folder / "site")}
    return lambda *words: run(sys.executable, *words, cwd=folder, env=environment)


@pytest.mark.parametrize("order", neighbours.ORDERS, ids="-".join)
def test_the_wheel_is_imported_in_any_order(order, beside_wheel):
    beside_wheel(neighbours.__file__, *order)


@pytest.mark.parametrize("order", ["capnp, roost", "roost, capnp"])
def test_the_wheel_and_pycapnp_talk_from_one_process(order, beside_wheel, serve):
    blocks = pages.BLOCK.findall((ROOT / "docs/protocol.md").read_text(encoding="utf-8"))
    with serve() as (address, _):
        client = dict(blocks)["python tested"].replace("./roost.sock", address[len("unix:") :])
        ours = f"db = roost.connect({address!r}); db.put('v', 1)"
        printed = beside_wheel("-c", f"import {order}\n{ours}\n{client}\nprint(db.get('w').sum())")
    assert printed.endswith("15.0\n")


@pytest.mark.parametrize("source", ["cmake", "deb"])
def test_a_host_is_built_against_the_cmake_package(source, tmp_path):
    prefix, build = tmp_path / "usr", tmp_path / "build"
    if source == "cmake":
        run("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
        (tmp_path / "first").rename(prefix)  # Nothing may remember where it was put.
    else:
        run("dpkg-deb", "--extract", *DIST.glob("roost_*.deb"), tmp_path)
    host = shutil.copytree(ROOT / "examples/host", tmp_path / "host")
    run("cmake", "-S", host, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert f"{prefix}/lib/" in run("ldd", build / "roost_example_host")
    check_host(tmp_path / "data", program=build / "roost_example_host")
    if source == "cmake":
        do_job(prefix, tmp_path, sys.executable, "--shell")


class Debian:
    """A root file system. Whatever a command starts in it ends with that command."""

    def __init__(self, root):
        self.root = root

    def run(self, script):
        apart = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--root", self.root]
        environment = {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive"}
        return run(*apart, "bash", "-ec", script + "\nexit", env=environment)

    def install(self, packages):
        self.run(f"apt-get install -qq --no-install-recommends {packages}")

    def do_job(self, python, *flags):
        for folder in job_folders(self.root / "job"):
            command = f"{python} pages.py page.md {' '.join(flags)}"
            self.run(f"cd /job/{folder.name}; PATH=/env/bin:$PATH; {command}")


@pytest.fixture(scope="module")
def bootstrapped(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a bare Debian needs root")
    root = tmp_path_factory.mktemp("debian")
    release = run("sh", "-c", ". /etc/os-release; printf $VERSION_CODENAME")
    run("debootstrap", "--variant=minbase", release, root)
    Debian(root).run("""
        printf '#!/bin/sh\\nexit 101\\n' | install -m 755 /dev/stdin /usr/sbin/policy-rc.d
        chmod 755 /; apt-get clean; apt-get -qq update""")
    yield root
    shutil.rmtree(root)


@pytest.fixture
def debian(bootstrapped, tmp_path):
    run("cp", "-a", bootstrapped, tmp_path / "root")
    shutil.copytree(DIST, tmp_path / "root/dist")
    yield Debian(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def test_the_wheel_in_a_bare_debian(debian):
    # Before Python brings OpenSSL and more.
    for wheel in DIST.glob("roost-*.whl"):
        run(sys.executable, "-m", "wheel", "unpack", "--dest", debian.root / wheel.stem, wheel)
        assert debian.run(f"/{wheel.stem}/*/roost/bin/roost --version")

    debian.install("python3-venv")
    version = debian.run("python3 -V").split()[1]
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
    run(*download, "--python-version", version, "--dest", debian.root / "dist", *DEPENDENCIES)
    debian.run("python3 -m venv /env; /env/bin/pip install --no-index --find-links /dist roost")
    assert "etcd-server" in debian.run("! /env/bin/roost up --nodes 1 --data /none 2>&1 || exit 1")
    debian.install("etcd-server")
    debian.do_job("/env/bin/python")


def test_the_deb_in_a_bare_debian(debian):
    debian.install("/dist/*.deb")
    run(
        "systemd-analyze", "verify", "--recursive-errors=no", "--root", debian.root, "roost.service"
    )
    assert list(debian.root.glob("etc/systemd/system/*/roost.service")) == []

    # What systemd would do, without its sandbox.
    unit = (debian.root / "usr/lib/systemd/system/roost.service").read_text(encoding="utf-8")
    command = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1]
    write_samples(debian.root / "srv")
    refusal = debian.run(f"""
        install -d -o roost -m 700 /var/lib/roost /run/roost
        export ROOST_ADDRESS=unix:/run/roost/roost.sock
        exec 3< <(runuser -u roost -- {command})
        read -u 3
        runuser -u roost -- roost put w /srv/w.npy
        runuser -u nobody -- roost ls --json || true""")
    assert '"kind":"denied"' in refusal

    debian.install("etcd-server python3")
    debian.do_job("python3", "--shell")
    debian.run("apt-get purge -qq roost")
    assert not (debian.root / "usr/bin/roost").exists()
    assert (debian.root / "var/lib/roost/data/FORMAT").exists()
