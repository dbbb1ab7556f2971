"""An outside client, pycapnp, drives `roost serve` with nothing but the schema.

pycapnp carries its own Cap'n Proto, which clashes with the one that `import roost` loads. So each
test runs this file again as a program: `test_wire_schema.py TEST ADDRESS`.
"""

import asyncio
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from small_models import WEIGHTS, layer

CHUNK_BYTES = 1 << 20
TOKEN = "correct-horse-battery"


def outside(scenario):
    """Makes a test of an `async def scenario(node)`, which gets a new server's socket or port."""

    @pytest.mark.parametrize("scheme", ["unix", "tcp"])
    def test(scheme):
        with tempfile.TemporaryDirectory(prefix="roost-") as folder:
            command = ["roost", "serve", "--data", folder + "/data", "--devices", "cpu:0"]
            command += ["--socket", folder + "/s", "--listen", "127.0.0.1:0"]
            environment = {**os.environ, "ROOST_TOKEN": TOKEN}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
                try:
                    address = re.search(rf"{scheme}:\S+", server.stdout.readline().decode())[0]
                    client = [sys.executable, __file__, scenario.__name__, address]
                    subprocess.run(client, check=True, timeout=100)
                    assert server.poll() is None
                finally:
                    server.kill()

    test.scenario = scenario
    return test


async def drive(scenario, address):
    schema = capnp.load(
        str(Path(__file__).parents[2] / "protocol" / "roost.capnp"),
        imports=[str(Path(capnp.__file__).parents[1])],
    )
    scheme, _, where = address.partition(":")
    if scheme == "unix":
        stream = await capnp.AsyncIoStream.create_unix_connection(where)
    else:
        stream = await capnp.AsyncIoStream.create_connection(*where.split(":"))
    client = capnp.TwoPartyClient(stream)
    node = client.bootstrap().cast_as(schema.Roost)
    if scheme == "tcp":
        with fails("denied: "):
            await node.list("")
        await node.login(TOKEN)
    await scenario(node)


def put(node, name, wire_tensor, options=None):
    return node.put(name, {"tensor": wire_tensor}, options or {})


async def get(node, name, **options):
    return (await node.get(name, options)).value.tensor


def tensor(array):
    array = np.asarray(array)
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": array.tobytes()}


async def upload(node, upload_id, data):
    await asyncio.gather(
        *(
            node.upload(upload_id, len(data), offset, data[offset : offset + CHUNK_BYTES])
            for offset in range(0, len(data), CHUNK_BYTES)
        )
    )


async def download(offer):
    reads = [offer.chunks.read(at, CHUNK_BYTES) for at in range(0, offer.size, CHUNK_BYTES)]
    return b"".join([bytes((await read).data) for read in reads])


async def array(wire):
    data = bytes(wire.data) if wire.which() == "data" else await download(wire.download)
    return np.frombuffer(data, str(wire.dtype)).reshape(list(wire.shape))


def fails(reason):
    return pytest.raises(capnp.KjException, match=f"remote exception: {reason}")


@outside
async def test_tensors_are_stored_described_listed_and_deleted(node):
    values = np.arange(6, dtype="int16").reshape(2, 3)

    version = (await put(node, "w", tensor(values))).version
    np.testing.assert_array_equal(await array(await get(node, "w")), values, strict=True)
    info = await node.info("w")
    assert (list(info.shape), info.dtype, info.version) == ([2, 3], "int16", version)
    with fails("conflict: "):
        await put(node, "w", tensor(values), {"ifVersion": {"equals": 0}})
    assert list((await node.list("")).names.values) == ["w"]
    assert (await node.stats()).devices[0].name == "cpu:0"
    await node.delete("w")
    with fails('not_found: .*"w"'):
        await get(node, "w")


@outside
async def test_a_tuple_is_awaited_and_read_by_field(node):
    values = np.arange(12.0).reshape(4, 3)
    fields = [{"name": name, "value": {"tensor": tensor(values)}} for name in "ab"]

    with fails("timeout: "):
        await node.wait("pair", timeout=0.01)
    waiting = node.wait("pair")
    version = (await node.put("pair", {"tuple": fields})).version
    assert (await waiting).version == version
    assert [field.name for field in (await node.get("pair")).value.tuple] == ["a", "b"]
    rows = await get(node, "pair", field="b", rows={"start": {"at": -1}, "step": -2})
    np.testing.assert_array_equal(await array(rows), values[-1::-2])


@outside
async def test_a_table_is_filled_searched_and_pruned_by_a_condition(node):
    rng = np.random.default_rng(2027)
    vectors = rng.standard_normal((200, 16), dtype="float32")
    queries = rng.standard_normal((3, 16), dtype="float32")
    ids = np.arange(200)
    tags = ["odd" if i % 2 else "even" for i in ids]
    distances = np.linalg.norm(queries[:, None].astype("float64") - vectors, axis=2)
    old_or_odd = [
        {"op": "less", "column": "seen", "value": {"int": 50}},
        {"column": "tag", "value": {"text": "odd"}},
        {"op": "either"},
    ]
    kept = ids[(ids >= 50) & (ids % 2 == 0)]

    async def check_search(live):
        hits = await node.search("t", tensor(queries), {"k": 5, "columns": ["tag"]})
        best = live[distances[:, live].argsort(axis=1)[:, :5]]
        assert (await array(hits.offsets)).tolist() == [0, 5, 10, 15]
        assert (await array(hits.ids)).tolist() == best.ravel().tolist()
        expected = np.take_along_axis(distances, best, axis=1).ravel()
        np.testing.assert_allclose(await array(hits.distances), expected, rtol=1e-5)
        assert list(hits.columns[0].values.strings.values) == [tags[i] for i in best.ravel()]

    spec = {"dim": 16, "columns": [{"name": "seen"}, {"name": "tag", "dtype": "string"}]}
    await node.createTable("t", spec)
    columns = [
        {"name": "seen", "values": {"tensor": tensor(ids)}},
        {"name": "tag", "values": {"strings": {"values": tags}}},
    ]
    assert (await node.upsert("t", tensor(ids), tensor(vectors), columns)).count == 200
    await check_search(ids)
    deleted = await node.deleteRows("t", {"where": {"terms": old_or_odd}})
    assert deleted.count == 200 - len(kept)
    await check_search(kept)
    everything = await node.distances("t", tensor(queries))
    np.testing.assert_allclose(await array(everything.matrix), distances[:, kept], rtol=1e-5)


@outside
async def test_a_tensor_larger_than_a_message_travels_in_chunks(node):
    rng = np.random.default_rng(2027)
    values = rng.integers(0, 2**62, (3, 3_000_001))

    await upload(node, 7, values.tobytes())
    await put(node, "w", {"dtype": "int64", "shape": list(values.shape), "upload": 7})
    answer = await get(node, "w")
    await put(node, "w", tensor([1]))
    np.testing.assert_array_equal(await array(answer), values)
    with fails("invalid: offset"):
        await answer.download.chunks.read(values.nbytes + 1, 1)
    with fails("invalid: a read asks for"):
        await answer.download.chunks.read(0, 2**64 - 1)
    with fails("invalid: there is no upload 7"):
        await put(node, "again", {"dtype": "int64", "shape": list(values.shape), "upload": 7})


@outside
async def test_long_strings_travel_in_chunks(node):
    texts = [f"größe {i} ".encode() * 50_000 for i in range(12)]
    packed = b"".join(struct.pack("<I", len(text)) + text for text in texts)

    await node.createTable("t", {"dim": 1, "columns": [{"name": "text", "dtype": "string"}]})
    await upload(node, 1, packed)
    column = {"name": "text", "values": {"strings": {"upload": 1}}}
    await node.upsert("t", tensor(range(12)), tensor(np.ones((12, 1))), [column])
    one = await node.getRows("t", tensor([3]))
    assert list(one.columns[0].values.strings.values) == [texts[3].decode()]
    rows = await node.getRows("t", tensor(range(12)))
    assert await download(rows.columns[0].values.strings.download) == packed


@outside
async def test_calls_take_effect_in_the_order_sent(node):
    calls = []
    for i in range(100):
        chunk = node.upload(i, 8, 0, struct.pack("<q", i))
        calls.append((chunk, put(node, "w", {"dtype": "int64", "upload": i}), node.get("w")))
    for i, (chunk, write, read) in enumerate(calls):
        await chunk
        await write
        assert await array((await read).value.tensor) == i


@outside
async def test_bad_messages_are_invalid_and_change_nothing(node):
    cases = [
        ({"shape": [2, 3], "data": bytes(23)}, "23 bytes"),
        ({"shape": [-1, 4]}, "negative"),
        ({"shape": [2**32, 2**32]}, "overflows"),
        ({"dtype": "string", "shape": [0]}, "string"),
        ({"upload": 5}, "no upload 5"),
        ({}, "0 bytes"),
    ]

    await put(node, "w", tensor([1]))
    for bad, cause in cases:
        with fails(f"invalid: .*{cause}"):
            await put(node, "w", bad)
    with fails("invalid: .*empty"):
        await put(node, "", tensor([2]))
    await node.upload(5, 4, 0, bytes(4))
    await node.discard(5)
    with fails("invalid: .*no upload 5"):
        await put(node, "w", {"upload": 5})
    assert await array(await get(node, "w")) == [1]


def argument(name, **value):
    return {"name": name, "value": value}


@outside
async def test_an_onnx_model_is_stored_by_its_bytes_and_run(node):
    x = np.float32([[1, 2, 3, 4], [0, 0, 5, 0]])
    model = layer().SerializeToString()

    await node.putGraph("m", {"onnx": {"data": model}})
    (port,) = (await node.info("m")).graph.inputs
    assert (port.name, port.dtype.only, port.shape[0].symbol) == ("x", "float32", "n")
    y, product = (await node.run({"name": "m"}, [argument("x", tensor=tensor(x))])).values
    assert (y.name, product.name) == ("y", "product")
    np.testing.assert_array_equal(await array(product.value.tensor), x @ WEIGHTS, strict=True)
    plan = await node.explain({"name": "m"}, [argument("x", tensor=tensor(x))], profile=True)
    assert (plan.batchable, plan.steps[-1].time.which()) == (True, "seconds")
    assert [(graph.name, graph.batches) for graph in (await node.stats()).graphs] == [("m", 1)]

    await upload(node, 1, model)
    await node.putGraph("m", {"onnx": {"upload": 1}}, {"sparse": ["x"]})
    sparse = {"indices": tensor(np.argwhere(x)), "values": tensor(x[x != 0]), "shape": [2, 4]}
    options = {"persist": [{"output": "product", "name": "kept"}]}
    (kept,) = (await node.run({"name": "m"}, [argument("x", sparse=sparse)], options)).persisted
    np.testing.assert_array_equal(await array(await get(node, kept.name)), x @ WEIGHTS)
    with fails("invalid: "):
        await node.putGraph("m", {"onnx": {"data": model[: len(model) // 2]}})


@outside
async def test_a_graph_is_spelled_out_and_reads_a_key(node):
    slope = {"name": "alpha", "value": {"float": 0.5}}
    leaky = {"op": "LeakyRelu", "inputs": ["x"], "outputs": ["v"], "attributes": [slope]}
    spec = {"inputs": [{"name": "x"}], "outputs": [{"port": {"name": "y"}, "value": "v"}]}
    inputs = [argument("x", key={"name": "w"})]

    await put(node, "w", tensor([-4.0, 3.0]))
    (y,) = (await node.run({"spec": {**spec, "nodes": [leaky]}}, inputs)).values
    assert (await array(y.value.tensor)).tolist() == [-2, 3]
    with fails("invalid: .*loop"):
        await node.run(
            {"spec": {**spec, "nodes": [{**leaky, "name": "loop", "inputs": ["v"]}]}}, inputs
        )


if __name__ == "__main__":
    import capnp

    asyncio.run(capnp.run(drive(globals()[sys.argv[1]].scenario, sys.argv[2])))
