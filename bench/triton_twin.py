"""The dense twin as a model of Triton's Python back end, the only one that its wheel has.

As a program in Triton's own environment, this turns the ids in a folder into messages and becomes
the server. It bypasses PyTriton's proxy, which would add a hop. Its arguments are the folder, an
address, the number of model instances and the delay in microseconds.
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

IDS = 40
CONFIG = """
backend: "python"
max_batch_size: 64
input [{{name: "ids", data_type: TYPE_INT64, dims: [{ids}]}}]
output [{{name: "score", data_type: TYPE_FP32, dims: [1]}}]
instance_group [{{kind: KIND_CPU, count: {instances}}}]
dynamic_batching {{max_queue_delay_microseconds: {delay}}}
"""


class TritonPythonModel:
    def initialize(self, _: object) -> None:
        import onnxruntime
        import triton_python_backend_utils

        self.backend = triton_python_backend_utils
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["TWIN_THREADS"])
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(os.environ["TWIN_FILE"], options)

    def execute(self, requests: list[Any]) -> list[Any]:
        ids = np.concatenate([request.inputs()[0].as_numpy() for request in requests])
        (scores,) = self.session.run(None, {"ids": ids})
        response, tensor = self.backend.InferenceResponse, self.backend.Tensor
        return [response([tensor("score", score)]) for score in scores[:, None]]


def write_messages(folder: Path) -> None:
    from tritonclient.grpc import service_pb2

    with (folder / "messages").open("wb") as file:
        for ids in np.fromfile(folder / "ids", np.int64).reshape(-1, IDS):
            request = service_pb2.ModelInferRequest(model_name="twin")
            request.inputs.add(name="ids", datatype="INT64", shape=[1, IDS])
            request.raw_input_contents.append(ids.tobytes())
            file.write(request.SerializeToString())


def serve(folder: Path, address: str, instances: int, delay: int) -> None:
    write_messages(folder)
    packages = Path(sysconfig.get_path("platlib"))
    triton = packages / "pytriton/tritonserver"
    model = Path(tempfile.mkdtemp(dir=folder), "twin")
    (model / "1").mkdir(parents=True)
    (model / "1/model.py").write_bytes(Path(__file__).read_bytes())
    (model / "config.pbtxt").write_text(CONFIG.format(ids=IDS, instances=instances, delay=delay))
    backend = Path(tempfile.mkdtemp(dir=folder), "python")
    backend.mkdir()
    stubs = triton / "python_backend_stubs" / sysconfig.get_python_version()
    for file in *(triton / "backends/python").iterdir(), *stubs.iterdir():
        (backend / file.name).symlink_to(file)
    # The back end embeds the first Python on the path.
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["TWIN_FILE"] = str(folder / "twin.onnx")
    os.environ["TWIN_THREADS"] = str(max(1, len(os.sched_getaffinity(0)) // instances))
    # Triton joins these two with a colon, also where the address is a path.
    host, _, port = address.rpartition(":")
    options = {
        "model-repository": model.parent,
        "backend-directory": backend.parent,
        "grpc-address": host,
        "grpc-port": port,
        "allow-http": "false",
        "allow-metrics": "false",
        "log-info": "false",
        "log-warning": "false",
    }
    program = str(triton / "bin/tritonserver")
    os.execv(program, [program, *(f"--{name}={value}" for name, value in options.items())])


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
