"""The `roost` program, run as a user would run it and compared with NumPy."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.program")
