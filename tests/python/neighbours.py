"""`neighbours.py NAME...` imports those libraries in that order. After each import, all that are
loaded compute one model, so that each has been used both before and after the next is loaded.

The working folder holds `model.onnx`, as `sample_files.py` writes it.
"""

import importlib
import sys

import numpy as np

X = np.linspace(-1, 2, 4096, dtype="f4").reshape(-1, 4)
WEIGHTS = np.arange(12, dtype="f4").reshape(4, 3) - 5
ORDERS = [
    ["roost", "torch", "onnx", "onnxruntime"],
    ["onnxruntime", "onnx", "torch", "roost"],
    ["onnx", "roost", "onnxruntime", "torch"],
]


def by_roost(roost):
    with roost.open("data") as db:
        db.put_graph("model", "model.onnx")
        return db.run("model", {"x": X})["y"]


def by_torch(torch):
    return torch.relu(torch.from_numpy(X) @ torch.from_numpy(WEIGHTS)).numpy()


def by_onnx(onnx):
    onnx.checker.check_model("model.onnx", full_check=True)
    reference = importlib.import_module("onnx.reference")
    return reference.ReferenceEvaluator("model.onnx").run(["y"], {"x": X})[0]


def by_onnxruntime(onnxruntime):
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    return session.run(["y"], {"x": X})[0]


def main(names):
    for count in range(1, len(names) + 1):
        for name in names[:count]:
            y = globals()[f"by_{name}"](importlib.import_module(name))
            np.testing.assert_allclose(y, np.maximum(X @ WEIGHTS, 0), atol=1e-5, err_msg=name)


if __name__ == "__main__":
    main(sys.argv[1:])
