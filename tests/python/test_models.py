"""Real models, unedited and with their trained weights, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import pretrained
import roost

large = pytest.mark.large
TEXTS = [(1, 128), (3, 17), (2, 1)]
IMAGES = [(1, 224), (3, 224)]


@pytest.fixture
def db(main_device):
    with roost.open(":memory:", devices=[main_device]) as client:
        yield client


def reference(name):
    """The model in float32."""
    path = pretrained.onnx_file(name)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def run(db, inputs):
    (output,) = db.run("model", inputs).values()
    return output


def error(got, wanted):
    """The greatest, as a share of the greatest value."""
    assert got.shape == wanted.shape
    return np.abs(got - wanted).max() / np.abs(wanted).max()


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("minilm", TEXTS),
        ("resnet18", IMAGES),
        pytest.param("distilbert", [*TEXTS, (2, 512)], marks=large),
        pytest.param("resnet50", [*IMAGES, (32, 224)], marks=large),
        pytest.param("dinov2", IMAGES, marks=large),
    ],
)
def test_a_model_matches_onnx_runtime_at_several_shapes(db, name, shapes):
    db.put_graph("model", pretrained.onnx_file(name))
    expected = reference(name)
    for shape in shapes:
        inputs = pretrained.example_inputs(name, *shape)
        assert error(run(db, inputs), expected(inputs)) < 2e-5, shape


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("tf32", 5e-3), ("float16", 5e-3), ("bfloat16", 3e-2)]
)
def test_a_lower_precision_stays_within_its_rounding(db, precision, tolerance):
    db.put_graph("model", pretrained.onnx_file("minilm"), precision=precision)
    inputs = pretrained.example_inputs("minilm", 2, 24)
    output = run(db, inputs)
    assert output.dtype == np.float32
    assert error(output, reference("minilm")(inputs)) < tolerance


@pytest.mark.parametrize(
    ("name", "size"), [pytest.param("minilm", 24, marks=large), ("resnet18", 224)]
)
def test_a_model_exported_in_float16_stays_near_its_original(db, name, size):
    db.put_graph("model", pretrained.onnx_file(name, "float16"))
    inputs = pretrained.example_inputs(name, 2, size)
    halves = {k: v.astype(np.float16) if v.dtype == np.float32 else v for k, v in inputs.items()}
    output = run(db, halves)
    assert output.dtype == np.float16
    assert error(output, reference(name)(inputs)) < 1e-2


def count(plan, kind, text=""):
    return sum(step.kind == kind and text in step.detail for step in plan.steps)


# A layer is six products, attention and two layer norms. DINOv2 also scales both its branches.
@pytest.mark.parametrize(
    ("name", "layers", "kernels"),
    [
        ("minilm", 6, 9),
        pytest.param("distilbert", 6, 9, marks=large),
        pytest.param("dinov2", 12, 11, marks=large),
    ],
)
def test_a_transformer_layer_is_a_few_kernels(local, name, layers, kernels):
    local.put_graph("model", pretrained.onnx_file(name))
    size = 16 if name in pretrained.TEXT_MODELS else 224
    plan = local.explain("model", pretrained.example_inputs(name, 2, size))
    assert count(plan, "attention") == count(plan, "matmul", "gelu") == layers
    assert plan.kernels < kernels * (layers + 1)


def test_each_convolution_takes_its_batch_norm_residual_and_activation(local):
    local.put_graph("model", pretrained.onnx_file("resnet18"))
    plan = local.explain("model", pretrained.example_inputs("resnet18", 2, 224))
    assert [count(plan, "conv", part) for part in ("bias", "residual", "relu")] == [20, 8, 17]


def test_new_shapes_share_the_packed_weights(db):
    path = pretrained.onnx_file("minilm")
    db.put_graph("model", path)
    run(db, pretrained.example_inputs("minilm", 2, 40))
    before = db.stats()["devices"][0]["used_bytes"]
    for size in range(1, 9):
        run(db, pretrained.example_inputs("minilm", 1 + size % 3, 3 * size))
    assert db.stats()["devices"][0]["used_bytes"] - before < path.stat().st_size / 20


@pytest.mark.parametrize("name", ["minilm", "resnet18", pytest.param("distilbert", marks=large)])
def test_a_model_is_proven_batchable(db, name):
    db.put_graph("model", pretrained.onnx_file(name))
    for batch in (1, 3):
        inputs = pretrained.example_inputs(name, batch, 224 if name == "resnet18" else 20)
        plan = db.explain("model", inputs)
        assert plan.batchable, plan.why_not_batchable
