"""TensorFlow gets a process of its own, to keep its threads and libraries from the other tests."""

import subprocess
import sys
from pathlib import Path


def test_converted_models_compute_what_tensorflow_does():
    cases = Path(__file__).with_name("tensorflow_cases.py")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", cases], timeout=110)
    assert done.returncode == 0


def test_the_package_does_not_import_tensorflow():
    script = "import roost, sys; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
