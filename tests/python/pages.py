"""Runs the examples of a page of the manual in order, in the working folder.

`pycon` blocks are doctests. Of the others, those marked `sh tested` and `python tested` must
succeed. A command that ends in `&` is a server, which runs until the end of the page, on a free
port instead of the one shown. As a program: `pages.py PAGE [--shell]`.
"""

import contextlib
import doctest
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

BLOCK = re.compile(r"^```(pycon|sh tested|python tested)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PORT = re.compile(r"127\.0\.0\.1:\d+")
PATIENCE = 100


class Reader:
    """Types what a page shows. Whatever that starts is stopped by `stack`."""

    def __init__(self, stack):
        self.stack = stack
        self.names = {}
        self.ports = {}
        # The default socket goes there. pytest's own folders can be too long for it.
        runtime = stack.enter_context(tempfile.TemporaryDirectory(prefix="roost-"))
        stack.enter_context(mock.patch.dict(os.environ, XDG_RUNTIME_DIR=runtime))
        os.environ.pop("ROOST_ADDRESS", None)
        stack.callback(self.stop_clusters)

    def pycon(self, text, page, line):
        examples = doctest.DocTestParser().get_doctest(text, self.names, page, page, line)
        failed, attempted = doctest.DocTestRunner().run(examples, clear_globs=False)
        assert attempted > 0
        assert failed == 0
        self.names = examples.globs

    def python(self, text):
        self.run(sys.executable, "-c", self.with_real_ports(text))

    def sh(self, text):
        for command in text.replace("\\\n", "").splitlines():
            if command.endswith("&"):
                self.serve(command.removesuffix("&"))
            else:
                strict = 'curl() { command curl --fail-with-body "$@"; }; '
                self.run("bash", "-o", "pipefail", "-ec", strict + self.with_real_ports(command))

    def serve(self, command):
        words = ["bash", "-c", "exec " + PORT.sub("127.0.0.1:0", command)]
        server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        self.stack.enter_context(server)
        self.stack.callback(server.kill)
        ready = server.stdout.readline()
        assert ready.startswith("serving"), command
        self.ports.update(zip(PORT.findall(command), PORT.findall(ready), strict=True))

    def with_real_ports(self, text):
        return PORT.sub(lambda shown: self.ports[shown[0]], text)

    def run(self, *command):
        subprocess.run(command, check=True, timeout=PATIENCE)

    def stop_clusters(self):
        for plan in Path().glob("*/launch.json"):
            self.run("roost", "down", "--data", plan.parent)


def follow(page, with_python=True):
    text = page.read_text(encoding="utf-8")
    with contextlib.ExitStack() as stack:
        reader = Reader(stack)
        for block in BLOCK.finditer(text):
            match block[1]:
                case "pycon" if with_python:
                    reader.pycon(block[2], page.name, text.count("\n", 0, block.start(2)))
                case "sh tested":
                    reader.sh(block[2])
                case "python tested" if with_python:
                    reader.python(block[2])


if __name__ == "__main__":
    follow(Path(sys.argv[1]), with_python=sys.argv[2:] != ["--shell"])
