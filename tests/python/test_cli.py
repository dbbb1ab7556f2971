"""The `roost` program, run as a user would run it and compared with NumPy."""

import contextlib
import io
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

STATUS = {"invalid": 2, "not_found": 3, "conflict": 4, "unsupported": 5, "exhausted": 6}
STATUS["unavailable"] = 9
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
LOWEST = np.iinfo(np.int64).min


def run(*args, **options):
    command = ["roost", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def ok(*args):
    result = run(*args, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refused(kind, cause, *args, **options):
    result = run(*args, "--json", **options)
    error = json.loads(result.stdout)["error"]
    assert (error["kind"], result.returncode) == (kind, STATUS[kind]), error
    assert cause in error["message"]
    assert error["message"] in result.stderr


def save(name, array):
    np.save(name, array)
    return f"{name}.npy"


def npy_bytes(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.asanyarray(array), version)
    return buffer.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def listing():
    return {each["name"]: each for each in ok("ls")["objects"]}


def fetch(*args):
    ok("get", args[0], "out.npy", *args[1:])
    return np.load("out.npy")


def vectors_of(table, ids):
    return fetch(table, "--ids", save("wanted", ids))


@contextlib.contextmanager
def started(*args):
    command = ["roost", *map(str, args)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def private_folder(tmp_path_factory, monkeypatch):
    """Keeps files and the default socket in a folder of the test's own, with a short path."""
    folder = tmp_path_factory.mktemp("cli")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.delenv("ROOST_ADDRESS", raising=False)


@pytest.fixture
def node(private_folder):
    with started("serve", "--devices", "cpu:0,cpu:1", "--device-memory", "100MB") as process:
        assert "unix:" in process.stdout.readline()
        yield process


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_serve_ends_cleanly(ending):
    socket = Path("s.sock").resolve()
    with started("serve", "--socket", socket, "--devices", "cpu:0", "--json") as process:
        ready = json.loads(process.stdout.readline())
        assert ready == {"address": f"unix:{socket}", "devices": ["cpu:0"], "durable": False}
        assert ok("ls", "--address", ready["address"]) == {"objects": []}
        process.send_signal(ending)
        assert process.wait(30) == 0
        assert "memory only" in process.stderr.read()
    assert not socket.exists()
    refused("unavailable", "s.sock", "ls", "--address", ready["address"])


def test_server_and_clients_meet_at_the_address_in_the_environment(monkeypatch):
    address = f"unix:{Path('s.sock').resolve()}"
    monkeypatch.setenv("ROOST_ADDRESS", address)
    with started("serve", "--devices", "cpu:0") as process:
        assert address in process.stdout.readline()
        assert listing() == {}
        refused("unavailable", "other", "--address", f"{address}.other", "ls")


def test_serve_refuses_a_data_folder_and_unknown_devices():
    refused("unsupported", ":memory:", "serve", "--data", "folder")
    assert not Path("folder").exists()
    refused("invalid", "abacus", "serve", "--devices", "abacus")


@pytest.mark.parametrize("command", ["", "serve", "put", "get", "ls", "rm", "load", "search"])
def test_help_has_examples(command):
    result = run(*command.split(), "--help")
    assert result.returncode == 0
    assert f"Examples:\n  roost {command}" in result.stdout


def test_usage_errors_name_the_argument():
    refused("invalid", "command")
    refused("invalid", "frob", "frob")
    refused("invalid", "file", "put", "w")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", "1.5")
    refused("invalid", "-k", "search", "t", "q.npy", "-k", 2**70)
    refused("invalid", "--if-version", "put", "w", "w.npy", "--if-version=-1")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_layout_of_a_file_means_its_values(node, dtype):
    values = np.random.default_rng(1).integers(0, 2 if dtype == "?" else 100, (19, 3, 1, 5))
    values = values.astype(dtype)
    for order, byte_order, version in ["C<1", "C>2", "F<3", "F>1"]:
        stored = values.astype(values.dtype.newbyteorder(byte_order), order=order)
        Path("in.npy").write_bytes(npy_bytes(stored, (int(version), 0)))
        ok("put", "w", "in.npy")
        np.testing.assert_array_equal(fetch("w"), values, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,), (3_000_000, 2)])
def test_shapes_survive(node, shape):
    values = gaussian(*shape)
    assert ok("put", "w", save("in", values))["shape"] == list(shape)
    np.testing.assert_array_equal(fetch("w"), values, strict=True)


def test_headers_of_other_writers_are_read(node):
    header = '{"shape": (2L,1L), "descr": "=i2", "fortran_order": True}\n'
    Path("in.npy").write_bytes(with_header(header, b"\1\0\2\0"))
    ok("put", "w", "in.npy")
    assert fetch("w").tolist() == [[1], [2]]


def test_bfloat16_comes_back_as_float32_unless_asked_for(node):
    values = gaussian(4, 5)
    rounded = values.astype(ml_dtypes.bfloat16)
    ok("put", "saved", save("in", rounded))
    ok("put", "converted", save("in", values), "--dtype", "bfloat16")
    for name in "saved", "converted":
        assert listing()[name]["dtype"] == "bfloat16"
        np.testing.assert_array_equal(fetch(name), rounded.astype("f4"), strict=True)
        assert fetch(name, "--dtype", "bfloat16").tobytes() == rounded.tobytes()


GOOD = npy_bytes(np.ones((4, 3), "f4"))
HEADER = "{'descr': '<f8', 'fortran_order': False, 'shape': (%s)}"
BAD_FILES = {
    "is empty": b"",
    "is truncated: it ends": GOOD[:40],
    "takes 48 bytes, and the file has 47": GOOD[:-1],
    "more than one array": GOOD + GOOD,
    "not a .npy file": b"\x1b[2J1,2,3\n",
    "zip archive": b"PK\3\4" + bytes(30),
    "version 4.0": GOOD[:6] + b"\4" + GOOD[7:],
    "damaged header": GOOD.replace(b"False", b"Maybe"),
    "no descr, shape or order": with_header("{'descr': '<f4'}"),
    "length of an axis": with_header(HEADER % "-1, 4"),
    "overflows": with_header(HEADER % f"{2**31}, {2**31}"),
    "pickled": npy_bytes([{}, None]),
    "complex": npy_bytes([1j]),
    "records": npy_bytes(np.zeros(2, "f4,i4")),
    "dates": npy_bytes(np.zeros(2, "M8[s]")),
    "raw bytes": npy_bytes(np.zeros(2, "V2")),
    "text": npy_bytes(["a"]),
}


def test_bad_files_are_refused_with_the_cause(node):
    for cause, content in BAD_FILES.items():
        Path("in.npy").write_bytes(content)
        refused("invalid", cause, "put", "w", "in.npy")
        assert "\x1b" not in run("put", "w", "in.npy").stderr
    refused("invalid", "No such file", "put", "w", "absent.npy")
    refused("invalid", "a folder", "put", "w", ".")
    assert listing() == {}


def test_a_damaged_header_never_crashes():
    random = np.random.default_rng(2)
    for _ in range(60):
        content = np.frombuffer(GOOD, "u1").copy()
        content[random.integers(6, 75, 2)] = random.choice(list(b"\0\xff'\"(),:{}9 U"), 2)
        content.tofile("in.npy")
        assert run("put", "w", "in.npy").returncode in (STATUS["invalid"], STATUS["unavailable"])


def test_a_failed_write_keeps_the_old_file(node):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    ok("put", "w", save("in", gaussian(5000)))
    Path("old.npy").write_bytes(GOOD)
    before = set(os.listdir())
    refused("exhausted", "old.npy", "get", "w", "old.npy", preexec_fn=small_files)
    refused("not_found", "absent", "get", "absent", "old.npy")
    assert Path("old.npy").read_bytes() == GOOD
    assert set(os.listdir()) == before


def test_output_keeps_links_and_permissions(node):
    ok("put", "w", save("in", [1, 2]))
    Path("private.npy").touch(0o600)
    Path("out.npy").symlink_to("private.npy")
    assert fetch("w").tolist() == [1, 2]
    assert Path("out.npy").is_symlink()
    assert Path("private.npy").stat().st_mode & 0o777 == 0o600


def test_put_ls_and_rm(node):
    file = save("in", gaussian(2, 3))
    version = ok("put", "a/1", file, "--device", "cpu:1")["version"]
    ok("put", "[a/1,é]", file, "--place", "host")
    refused("conflict", "version", "put", "a/1", file, "--if-version", 0)
    assert ok("put", "a/1", file, "--if-version", version)["version"] > version
    (only,) = ok("ls", "a/")["objects"]
    assert (only["kind"], only["shape"], only["devices"]) == ("tensor", [2, 3], ["cpu:1"])
    assert listing()["[a/1,é]"]["place"] == "host"
    assert run("ls", "a/").stdout.splitlines()[1].split()[:4] == ["a/1", "float32", "[2,", "3]"]
    ok("rm", "[a/1,é]")
    assert list(listing()) == ["a/1"]
    refused("not_found", "é", "rm", "[a/1,é]")


@pytest.mark.parametrize("order", "CF")
def test_load_streams_many_batches(node, order):
    vectors, ids = gaussian(20_000, 300), np.arange(20_000, dtype=">i4")[::-1] * 3
    file = save("x", vectors.astype(">f8", order=order))
    result = ok("load", "t", file, "--ids", save("ids", ids), "--shards", 2)
    assert result == {"name": "t", "created": True, "loaded": 20_000, "rows": 20_000}
    assert sorted(listing()["t"]["devices"]) == ["cpu:0", "cpu:1"]
    np.testing.assert_array_equal(vectors_of("t", ids), vectors)


def test_default_ids_never_replace_rows(node):
    a, b = gaussian(3, 4), gaussian(2, 4, seed=1)
    assert ok("load", "t", save("a", a))["first_id"] == 0
    assert ok("load", "t", save("b", b))["first_id"] == 3
    ok("rm", "t", "--where", "id<2")
    assert ok("load", "t", "b.npy")["first_id"] == 5
    np.testing.assert_array_equal(vectors_of("t", range(2, 7)), np.vstack([a[2:], b, b]))
    ok("load", "t", "b.npy", "--ids", save("ids", [-1, 2**63 - 1]))
    refused("invalid", "--ids", "load", "t", "b.npy")
    assert list(listing()) == ["t"]


def test_simultaneous_loads_lose_no_rows(node):
    file = save("x", gaussian(5000, 64))
    with contextlib.ExitStack() as stack:
        loads = [stack.enter_context(started("load", "t", file)) for _ in range(4)]
        statuses = [load.wait(60) for load in loads]
    assert {0} <= set(statuses) <= {0, STATUS["conflict"]}
    assert listing()["t"]["shape"] == [5000 * statuses.count(0), 64]
    ok("put", "t:loading", file)
    refused("conflict", "t:loading", "load", "t", file)


@pytest.mark.parametrize(
    ("value", "option", "cause"),
    [
        (np.nan, "--metric=l2", "holds NaN"),
        (0, "--metric=cosine", "is zero"),
        (1e6, "--dtype=float16", "has the value 1000000"),
    ],
)
def test_a_bad_last_row_stops_the_load_before_it_writes(node, value, option, cause):
    vectors = gaussian(20_000, 300)
    vectors[-1] = value
    refused("invalid", f'row 19999 of "x.npy" {cause}', "load", "t", save("x", vectors), option)
    assert listing() == {}


def test_a_load_that_does_not_fit_its_table_changes_nothing(node):
    load, seen = ("load", "t", save("x", gaussian(2, 4))), "--column=seen=seen.npy"
    save("seen", np.array([1, 2], "i1"))
    ok(*load, seen)
    before = listing()
    refused("invalid", "needs a --column", *load)
    refused("invalid", "twice", *load, seen, seen)
    refused("invalid", "NAME=FILE", *load, "--column", "seen")
    refused("invalid", 'no column "age"', *load, seen, "--column=age=seen.npy")
    refused("invalid", "int8 cannot hold", *load, f"--column=seen={save('big', [1, 300])}")
    refused("invalid", "one value for each", *load, seen, "--ids", save("ids", [1]))
    refused("invalid", "integers", *load, seen, "--ids", save("ids", [1.0, 2.0]))
    refused("invalid", "lowest int64", *load, seen, "--ids", save("ids", [1, LOWEST]))
    refused("conflict", "--metric l2", *load, seen, "--metric", "dot")
    refused("invalid", "width 5", "load", "t", save("wide", gaussian(2, 5)), seen)
    refused("invalid", "[rows, width]", "load", "t", save("flat", gaussian(4)))
    assert listing() == before


def test_a_load_that_runs_out_of_memory_says_how_far_it_came(node):
    result = run("load", "t", save("x", np.ones((60_000, 512), "i1")))
    assert result.returncode == STATUS["exhausted"]
    assert f"the first {listing()['t']['shape'][0]} of its 60000 rows" in result.stderr


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_search_agrees_with_numpy(node, metric):
    vectors, queries = gaussian(500, 33), gaussian(4, 33, seed=1)
    x, q = vectors.astype("f8"), queries.astype("f8")
    expected = {
        "l2": np.linalg.norm(q[:, None] - x, axis=2),
        "cosine": 1 - q @ x.T / np.outer(np.linalg.norm(q, axis=1), np.linalg.norm(x, axis=1)),
        "dot": q @ x.T,
    }[metric]
    ids = np.argsort(-expected if metric == "dot" else expected)[:, :7]
    ok("load", "t", save("x", vectors), "--metric", metric)
    search = ("search", "t", save("q", queries), "-k", 7)

    ok(*search, "--out-ids", "i.npy", "--out-distances", "d.npy")
    distances = np.load("d.npy")
    np.testing.assert_array_equal(np.load("i.npy"), ids, strict=True)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, ids, 1), rtol=1e-5)
    hits = ok(*search)["hits"]
    assert [each["ids"] for each in hits] == ids.tolist()
    np.testing.assert_array_equal(np.float32([each["distances"] for each in hits]), distances)
    text = np.loadtxt(io.StringIO(run(*search).stdout), "f4", skiprows=1)
    np.testing.assert_array_equal(text.T, [np.arange(28) // 7, ids.ravel(), distances.ravel()])


COLUMNS = {
    "seen": np.array([3, 5, 7, 2**64 - 1], "u8"),
    "score": np.array([0.1, -2, 1e30, 0.5], "f4"),
    "ok": np.array([True, False, True, False]),
    "camera": np.array(["007", "café door", "", "a=\x1b[2J\n"], ">U9"),
    "site": np.array([b"x", b"y", b"x", "é".encode()]),
}


@pytest.fixture
def search(node):
    """The arguments that search a table whose row `i` lies at distance `i`."""
    columns = [f"--column={name}={save(name, values)}" for name, values in COLUMNS.items()]
    ok("load", "t", save("x", [[0], [1], [2], [3]]), *columns)
    return "search", "t", save("q", [0])


def test_search_selects_rows(search):
    for options, ids in [
        (["--where", "seen>5"], [2, 3]),
        (["--where", " seen >= 5 ", "--where", f"seen!={2**64 - 1}"], [1, 2]),
        (["--where", "score<-1.5"], [1]),
        (["--where", "ok=true"], [0, 2]),
        (["--where", "camera==007"], [0]),
        (["--where", "camera == café door"], [1]),
        (["--where", "camera=''"], [2]),
        (["--where", "site=x", "--ids", save("ids", [2, 3, 99])], [2]),
        (["--where", "id<=1"], [0, 1]),
        (["--ids", save("none", np.zeros(0, int))], []),
        (["--radius", 1.5], [0, 1]),
    ]:
        assert ok(*search, *options)["hits"][0]["ids"] == ids, options


def test_search_returns_columns_as_text_that_stays_text(search):
    (hits,) = ok(*search, "--columns", ",".join(COLUMNS))["hits"]
    assert hits["columns"] == {
        **{name: values.tolist() for name, values in COLUMNS.items()},
        "score": [0.1, -2, 1e30, 0.5],
        "site": ["x", "y", "x", "é"],
    }
    lines = run(*search, "--columns", "camera").stdout.splitlines()
    assert [line.split(None, 3)[3] for line in lines[2:]] == ["café door", '""', r'"a=\x1b[2J\n"']


def test_matrices_are_padded_where_hits_are_missing(search):
    save("q", [[0.5], [-1], [9]])
    ok(*search, "--radius", 1.25, "--out-ids", "i.npy", "--out-distances", "d.npy")
    assert np.load("i.npy").tolist() == [[0, 1], [0, LOWEST], [LOWEST, LOWEST]]
    assert np.load("d.npy").tolist() == [[0.5, 0.5], [1, np.inf], [np.inf, np.inf]]


def test_a_bad_selection_deletes_nothing(search):
    for where, cause in {
        "": "empty",
        "seen": "not a comparison",
        "age>1": 'no column "age"',
        "seen>soon": "not one uint64",
        "seen>1 and seen<9": "its own --where",
        "camera!=a and seen<9": "its own --where",
        "camera!='a' and site!='b'": "its own --where",
    }.items():
        refused("invalid", cause, "rm", "t", "--where", where)
    refused("invalid", "empty", "rm", "t", "--ids", "")
    assert listing()["t"]["shape"] == [4, 1]
    assert ok("rm", "t", "--where", "seen<6")["deleted"] == 2
    assert ok(*search)["hits"][0]["ids"] == [2, 3]
