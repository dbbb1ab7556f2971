"""ONNX's own test cases: each gives its expected outputs, or is refused as `unsupported`."""

import pathlib
import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import roost
from onnx_models import assert_same

DEBIAN = pathlib.Path("/usr/share/libonnx-testdata/data")
# Debian's copies of these contradict the current ones, which are run too: they wrap where the
# operator saturates, or read indices and scales in a way that ONNX has given up.
REWRITTEN = {
    "test_maxunpool_export_with_output_shape",
    *(f"test_qlinearmatmul_{rank}D_int8_float{bits}" for rank in (2, 3) for bits in (16, 32)),
    *(f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("cubic", "linear")),
}


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def stored_sets(folder):
    for data in sorted(folder.glob("test_data_set_*")):
        yield [
            [onnx.load_tensor(path) for path in sorted(data.glob(f"{side}_*.pb"))]
            for side in ("input", "output")
        ]


def stored_cases(*suites):
    for suite in suites:
        for folder in sorted((DEBIAN / suite).iterdir()):
            model = onnx.load(folder / "model.onnx")
            if folder.name.startswith("test_castlike_") and "BFLOAT16" in folder.name:
                # These declare one shape for the input that gives the type, and pass another.
                model.graph.input[1].type.tensor_type.ClearField("shape")
            yield folder.name, model, stored_sets(folder)


@pytest.fixture(scope="module")
def current_cases():
    with warnings.catch_warnings(action="ignore"):
        return [(case.name, case.model, case.data_sets) for case in collect_testcases(None)]


def as_declared(port, value):
    """Older cases store a bfloat16 as its bits."""
    array = np.asarray(to_array(value))
    is_bits = port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
    return array.view(ml_dtypes.bfloat16) if is_bits else array


def tolerance(expected):
    """ONNX's, but two steps of a half float: its references round after every operation."""
    steps = {"float16": (2e-3, 1e-3), "bfloat16": (2e-2, 1e-2)}
    return steps.get(expected.dtype.name, (1e-3, 1e-6))


def check(db, model, data_sets):
    db.put_graph("case", model.SerializeToString())
    weights = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in weights]
    for inputs, outputs in data_sets:
        given = zip(ports, inputs, strict=False)
        results = db.run("case", {port.name: as_declared(port, value) for port, value in given})
        for port, value in zip(model.graph.output, outputs, strict=True):
            expected = as_declared(port, value)
            assert_same(results[port.name], expected, *tolerance(expected))


def count_passes(db, cases):
    passed, wrong = 0, []
    for name, model, data_sets in cases:
        try:
            check(db, model, data_sets)
            passed += 1
        except roost.Error as error:
            if error.kind != "unsupported":
                wrong.append(f"{name}: {error.kind}: {error}")
            print(f"{name}: {error}")
        except AssertionError as error:
            wrong.append(f"{name}: {' '.join(str(error).split())[:300]}")
    print(f"{passed} passed")
    assert not wrong, "\n".join(wrong)
    return passed


def test_debians_node_cases(embedded):
    cases = (case for case in stored_cases("node") if case[0] not in REWRITTEN)
    assert count_passes(embedded, cases) >= 800


def test_the_cases_that_onnx_has_rewritten(embedded, current_cases):
    cases = (case for case in current_cases if case[0] in REWRITTEN)
    assert count_passes(embedded, cases) == len(REWRITTEN)


def test_the_onnx_packages_node_cases(embedded, current_cases):
    assert count_passes(embedded, current_cases) >= 1800


def test_small_exported_models(embedded):
    cases = stored_cases("pytorch-converted", "pytorch-operator", "simple")
    assert count_passes(embedded, cases) >= 120
