"""The files that the manual's examples take for granted."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy

from small_models import layer

ROOT = Path(__file__).parents[2]


def write_samples(folder):
    faces = np.random.default_rng(2027).standard_normal((20, 8), dtype="float32")
    arrays = {"faces": faces, "queries": faces[-2:], "seen": np.arange(20), "w": faces}
    for name, array in {**arrays, "x": np.ones((1, 4), "float32")}.items():
        np.save(folder / f"{name}.npy", array)
    np.insert(faces.view("int32"), 0, 8, axis=1).tofile(folder / "sift_base.fvecs")
    safetensors.numpy.save_file({"embed.weight": faces}, folder / "model.safetensors")
    (folder / "people.csv").write_text("id,name\n" + "".join(f"{i},p{i}\n" for i in range(20)))
    (folder / "embeddings.csv").write_text("id,v0,v1\n7,0.5,1.5\n")
    (folder / "model_repository/ranker/1").mkdir(parents=True)
    for path in ("model.onnx", "model_repository/ranker/1/model.onnx"):
        onnx.save(layer(), folder / path)
    shutil.copy(ROOT / "protocol/roost.capnp", folder)
