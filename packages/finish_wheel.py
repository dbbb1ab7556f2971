"""Makes a wheel self-contained: `finish_wheel.py WHEEL FOLDER` writes the result to FOLDER."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

NVIDIA_LIBRARIES = ["libcuda.so.*", "libcublas*", "libcudnn*", "libnvrtc*"]
# Their code is in Roost's own binaries, where auditwheel cannot see it.
HEADER_PACKAGES = ["libcli11-dev", "libfp16-dev", "libutfcpp-dev", "nlohmann-json3-dev"]
WEAK, UNIQUE = 2, 10
SYMBOL_INFO_OFFSET = 4


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def unshare_capnp_symbols(library: Path) -> None:
    """The loader merges "unique" symbols across a whole process, and pycapnp has the same ones from
    another version. Weak ones, as `-fno-gnu-unique` makes them, stay within their own module."""
    with library.open("r+b") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        symbols, names = table.data(), table.stringtable.data()
        for start in range(0, len(symbols), table["sh_entsize"]):
            binding, kind = divmod(symbols[start + SYMBOL_INFO_OFFSET], 16)
            at = int.from_bytes(symbols[start : start + SYMBOL_INFO_OFFSET], "little")
            if binding == UNIQUE and re.search(rb"2kj|5capnp", names[at : names.index(0, at)]):
                file.seek(table["sh_offset"] + start + SYMBOL_INFO_OFFSET)
                file.write(bytes([16 * WEAK + kind]))


def add_licences(files: Path) -> None:
    """Debian's, by who owns each library. auditwheel's own list misses those under /lib."""
    originals = [re.sub(r"-[0-9a-f]{8}\.", ".", each.name) for each in files.glob("roost.libs/*")]
    owners = run("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in originals))
    packages = sorted({*re.findall(r"^([^\s:]+):", owners, re.MULTILINE), *HEADER_PACKAGES})
    folder = only(files, "*.dist-info") / "licenses"
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.txt")
    nanobind = importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE")
    if nanobind is None:
        sys.exit("nanobind's licence is missing")
    (folder / "nanobind.txt").write_text(nanobind, encoding="utf-8")
    line = "${Package}: apt-get source ${source:Package}=${source:Version}\n"
    sources = run("dpkg-query", "--show", "--showformat", line, *packages)
    (folder / "SOURCES.txt").write_text(sources, encoding="utf-8")


def main(wheel: Path, destination: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        excluded = [f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES]
        run("auditwheel", "repair", "--only-plat", "-z0", *excluded, "-w", scratch, wheel)
        run("wheel", "unpack", "--dest", scratch / "open", only(scratch, "*.whl"))
        files = only(scratch, "open/*")
        for library in files.glob("**/*.so*"):
            unshare_capnp_symbols(library)
        add_licences(files)
        run("wheel", "pack", "--dest-dir", destination, files)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
