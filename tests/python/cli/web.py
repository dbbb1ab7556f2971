"""A server with an HTTP port, and the ways in which tests talk to it."""

import contextlib
import dataclasses
import http.client
import json
import os
import socket
import subprocess

import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

import roost

from .program import TOKEN, serving

AUTH = {"Authorization": f"Bearer {TOKEN}"}


@dataclasses.dataclass
class Web:
    address: str
    process: subprocess.Popen
    db: roost.Client
    triton: triton.InferenceServerClient

    def ask(self, verb, path, body=None, headers=AUTH):
        """Gives the response, and its body."""
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as link:
            link.request(verb, path, body, headers)
            response = link.getresponse()
            return response, response.read()

    def post(self, model, request, headers=None):
        """Gives the status and the JSON of an inference."""
        body = json.dumps(request).encode() if isinstance(request, dict) else request
        response, text = self.ask("POST", f"/v2/models/{model}/infer", body, AUTH | (headers or {}))
        return response.status, json.loads(text)

    def infer(self, model, arrays, binary=True, **options):
        # The client adds to the headers that it is given.
        return self.triton.infer(model, inputs_of(arrays, binary), headers=dict(AUTH), **options)

    def connect(self):
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def stop(self):
        """Gives all that the server has logged."""
        self.process.terminate()
        return self.process.communicate(timeout=60)[1]


def inputs_of(arrays, binary=True):
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array, binary_data=binary)
    return inputs


@contextlib.contextmanager
def web_serving(*args, data=":memory:", **client_options):
    environment = os.environ | {"ROOST_TOKEN": TOKEN}
    with (
        serving("--data", data, "--http", "127.0.0.1:0", *args, env=environment) as (
            ready,
            process,
        ),
        roost.connect(ready["address"]) as db,
        triton.InferenceServerClient(ready["http_address"], **client_options) as client,
    ):
        yield Web(ready["http_address"], process, db, client)


def echo(dtype="float32", shape=None, name="x"):
    graph = roost.Graph()
    graph.output("y", graph.op("Identity", graph.input(name, dtype, shape)))
    return graph


def tensor(data, shape, datatype="FP32", name="x"):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}
