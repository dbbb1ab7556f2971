"""Prints the peak resident bytes of a process that only loads one model and runs it a few times.

Arguments: `roost` or `onnxruntime`, an ONNX file, and an .npz file of inputs.
"""

import os
import sys
from pathlib import Path

import numpy as np


def main(runtime: str, model: str, saved: str) -> None:
    inputs = dict(np.load(saved))
    if runtime == "roost":
        import roost

        with roost.open(":memory:", devices=["cpu:0"]) as db:
            db.put_graph("model", model)
            for _ in range(3):
                db.run("model", inputs)
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(model, options)
        for _ in range(3):
            session.run(None, inputs)
    # getrusage would count the parent's memory too, as it was at the fork.
    status = Path("/proc/self/status").read_text()
    print(int(status.partition("VmHWM:")[2].split()[0]) * 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
