"""The model of the `serving` benchmark; as a program, a gRPC server in Python around it.

Its arguments are a file of weights, an address, and a number of threads, or 0 for asyncio. Messages
are bare bytes, which is cheaper than any protocol buffer.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

ROWS, WIDTH, IDS, HIDDEN = 1_000_000, 64, 40, 1024
METHOD = "/Ranker/Score"


class Ranker(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.bag = torch.nn.EmbeddingBag(ROWS, WIDTH, mode="sum")
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(WIDTH, HIDDEN),
            torch.nn.ReLU(),
            torch.nn.Linear(HIDDEN, HIDDEN),
            torch.nn.ReLU(),
            torch.nn.Linear(HIDDEN, 1),
        )

    def forward(self, ids: torch.Tensor) -> Any:
        return self.layers(self.bag(ids))


def serve(path: str, address: str, threads: int) -> None:
    import grpc

    torch.set_num_threads(1)
    with torch.device("meta"):
        ranker = Ranker()
    ranker.load_state_dict(torch.load(path, mmap=True), assign=True)
    ranker.requires_grad_(False)
    table = ranker.bag.weight
    (w1, b1), (w2, b2), (w3, b3) = ((each.weight, each.bias) for each in ranker.layers[::2])
    linear, zero = torch.nn.functional.linear, torch.zeros(1, dtype=torch.int64)

    # Without modules, whose calls cost as much as a small layer.
    def score(message: bytes, _: object) -> bytes:
        ids = torch.frombuffer(bytearray(message), dtype=torch.int64)
        x = linear(torch.embedding_bag(table, ids, zero)[0], w1, b1).relu_()
        reply: bytes = linear(linear(x, w2, b2).relu_(), w3, b3).numpy().tobytes()
        return reply

    async def score_in_loop(message: bytes, context: object) -> bytes:
        return score(message, context)

    def prepare(server: Any, handler: Any) -> Any:
        _, service, method = METHOD.split("/")
        methods = {method: grpc.unary_unary_rpc_method_handler(handler)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
        server.add_insecure_port(address)
        return server

    async def serve_in_loop() -> None:
        server = prepare(grpc.aio.server(), score_in_loop)
        await server.start()
        await server.wait_for_termination()

    if threads == 0:
        asyncio.run(serve_in_loop())
    else:
        server = prepare(grpc.server(ThreadPoolExecutor(threads)), score)
        server.start()
        server.wait_for_termination()


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
