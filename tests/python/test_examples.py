"""The examples run, and say that their answers are right."""

import re
import subprocess
import sys

import pytest
from PIL import Image

import image_search
import own_distance
import stream_audio


def test_own_distance(capsys):
    own_distance.main()
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert first.startswith("At first: [[5, ")
    assert "[11000, " in second
    assert "[5, " not in second
    assert first.endswith(", as NumPy finds")
    assert second.endswith(", as NumPy finds")


def test_image_search_finds_a_picture_at_another_size(tmp_path, rng):
    for number in range(6):
        blobs = Image.fromarray(rng.integers(256, size=(2 + 3 * number, 5, 3), dtype="uint8"))
        blobs.resize((300 + 17 * number, 200)).save(tmp_path / f"{number}.png")
    Image.open(tmp_path / "4.png").resize((640, 480)).save(query := tmp_path / "query", "JPEG")
    hits = image_search.find(tmp_path, query, k=3)
    assert hits[0][0].name == "4.png"
    assert hits[0][1] < hits[1][1] / 2


@pytest.mark.parametrize("name", ["rank_pytorch", "rank_tensorflow"])
def test_a_ranker_served_in_batches_matches_its_framework(name):
    # The example itself fails if a score differs.
    printed = subprocess.check_output([sys.executable, "-m", name], text=True, timeout=110)
    requests, batches = re.search(r"(\d+) requests .* in (\d+) batches", printed).groups()
    assert int(batches) < int(requests) / 2
    assert "Every score is within" in printed


def test_stream_audio(capsys):
    stream_audio.main()
    *seconds, verdict = capsys.readouterr().out.splitlines()
    levels = [float(line.split()[-1]) for line in seconds]
    assert len(levels) == 3
    assert 0.1 <= levels[0] < levels[1] < levels[2] < 0.5
    assert verdict == "48000 samples, as NumPy filters the whole signal"
