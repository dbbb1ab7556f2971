"""The examples run, and say that their answers are right."""

import own_distance


def test_own_distance(capsys):
    own_distance.main()
    first, second = capsys.readouterr().out.splitlines()[:2]
    assert first.startswith("At first: [[5, ")
    assert "[11000, " in second
    assert "[5, " not in second
    assert first.endswith(", as NumPy finds")
    assert second.endswith(", as NumPy finds")
