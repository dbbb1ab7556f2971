"""The `roost` program, run as a user would run it and compared with NumPy."""

import contextlib
import io
import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path
from socket import AF_UNIX, socket

import ml_dtypes
import numpy as np
import pytest

import roost

STATUS = {"invalid": 2, "not_found": 3, "conflict": 4, "unsupported": 5, "exhausted": 6}
STATUS |= {"overloaded": 7, "timeout": 8, "unavailable": 9, "denied": 10}
TOKEN = "0123456789abcdef" * 4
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
def started(*args, **options):
    command = ["roost", *map(str, args)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def serving(*args, **options):
    with started("serve", "--devices", "cpu:0", "--json", *args, **options) as process:
        ready = json.loads(process.stdout.readline())
        assert "error" not in ready
        yield ready, process


@pytest.fixture(autouse=True)
def private_folder(tmp_path_factory, monkeypatch):
    """Keeps files, default data and the default socket in a short-named folder of the test's."""
    folder = tmp_path_factory.mktemp("cli")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / "share"))
    monkeypatch.setenv("HOME", str(folder / "home"))
    for name in "ROOST_ADDRESS", "ROOST_TOKEN", "ROOST_CA":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def node(private_folder):
    with started("serve", "--devices", "cpu:0,cpu:1", "--device-memory", "100MB") as process:
        assert "unix:" in process.stdout.readline()
        yield process


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_serve_ends_cleanly(ending):
    path = Path("s.sock").resolve()
    with serving("--socket", path, "--data", ":memory:") as (ready, process):
        assert ready == {
            "address": f"unix:{path}",
            "devices": ["cpu:0"],
            "durable": False,
            "data": ":memory:",
        }
        assert ok("ls", "--address", ready["address"]) == {"objects": []}
        process.send_signal(ending)
        assert process.wait(30) == 0
        assert "memory only" in process.stderr.read()
    assert not path.exists()
    refused("unavailable", "s.sock", "ls", "--address", ready["address"])


def test_server_and_clients_meet_at_the_address_in_the_environment(monkeypatch):
    address = f"unix:{Path('s.sock').resolve()}"
    monkeypatch.setenv("ROOST_ADDRESS", address)
    with started("serve", "--devices", "cpu:0") as process:
        assert address in process.stdout.readline()
        assert listing() == {}
        refused("unavailable", "other", "--address", f"{address}.other", "ls")


@pytest.mark.parametrize("data_home", ["share", "relative", ""])
def test_serve_keeps_data_in_the_users_folder(monkeypatch, data_home):
    expected = Path("share/roost" if data_home == "share" else "home/.local/share/roost").resolve()
    if data_home != "share":
        monkeypatch.setenv("XDG_DATA_HOME", data_home)
    with serving() as (ready, _):
        assert (ready["data"], ready["durable"]) == (str(expected), True)
        ok("put", "kept", save("in", [[1, 2]]))
        ok("put", "lost", "in.npy", "--no-durable")
        ok("load", "kept table", "in.npy")
        ok("load", "lost table", "in.npy", "--no-durable")
        refused("conflict", "is durable", "load", "kept table", "in.npy", "--no-durable")
    with serving("--data", expected):
        assert list(listing()) == ["kept", "kept table"]


def test_serve_refuses_bad_options_before_it_opens_the_data(monkeypatch):
    Path("token").write_text(TOKEN)
    # With no such device, a server that went on to open its data would fail there, not listen.
    listen = "serve", "--devices", "abacus", "--token-file", "token", "--listen"
    refused("invalid", "token", "serve", "--devices", "abacus", "--listen", "127.0.0.1:0")
    refused("invalid", "TLS", *listen, "0.0.0.0:0")
    refused("invalid", "key", *listen, "127.0.0.1:0", "--tls-cert", "token")
    refused("invalid", "absent", *listen, "127.0.0.1:0", "--tls-cert=absent", "--tls-key=absent")
    refused("invalid", "--listen", "serve", "--address", "127.0.0.1:0")
    refused("invalid", "abacus", "serve", "--devices", "abacus")
    for size in "-1", "8 gallons", "99999999999GB":
        refused("invalid", "--host-memory", "serve", f"--host-memory={size}")
    assert not Path("share").exists()
    monkeypatch.delenv("XDG_DATA_HOME")
    monkeypatch.delenv("HOME")
    refused("invalid", "--data", "serve")


def test_serve_finds_its_socket_or_port_taken_before_it_opens_the_data(monkeypatch):
    monkeypatch.setenv("ROOST_TOKEN", TOKEN)
    with serving("--data", ":memory:", "--listen", "127.0.0.1:0") as (ready, _):
        serve = "serve", "--devices", "cpu:0", "--data", "new"
        refused("conflict", "already listening", *serve)
        refused("conflict", "in use", *serve, "--socket", "s", "--listen", ready["tcp_address"])
        assert listing() == {}
    assert not Path("new").exists()


def test_clients_cannot_take_the_descriptors_that_the_disk_needs():
    def allow(soft, hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    refused("exhausted", "ulimit -n", "serve", "--devices", "cpu:0", preexec_fn=allow(64, 64))
    with serving(preexec_fn=allow(64, 420)) as (ready, _), contextlib.ExitStack() as stack:
        clients = [stack.enter_context(roost.connect()) for _ in range(18)]
        assert all(db.list() == [] for db in clients)
        refused("overloaded", "18 clients", "ls")
        for _ in range(450):
            stack.enter_context(socket(AF_UNIX)).connect(ready["address"].removeprefix("unix:"))
        refused("overloaded", "18 clients", "ls")
        for _ in range(3):  # Enough for the database to open new files.
            version = clients[0].put("big", np.ones(40 << 20, np.uint8))
        assert clients[1].info("big").version == version


def test_budgets_take_units():
    with serving("--device-memory", "512M", "--host-memory", "1GiB"), roost.connect() as db:
        assert db.stats()["devices"][0]["budget_bytes"] == 512_000_000
        assert db.stats()["host_budget_bytes"] == 2**30


def test_a_token_comes_from_a_file_or_the_environment_and_is_never_shown(monkeypatch):
    Path("token").write_bytes(f"{TOKEN}\r\n".encode())
    with serving("--listen", "127.0.0.1:0", "--token-file", "token") as (ready, process):
        ls = "ls", "--address", ready["tcp_address"]
        refused("denied", "token", *ls)
        assert ok(*ls, "--token-file", "token") == {"objects": []}
        assert run(*ls, "--token-file", "/dev/stdin", input=TOKEN).returncode == 0
        monkeypatch.setenv("ROOST_TOKEN", f"{TOKEN}\n")
        assert ok(*ls) == {"objects": []}
        shown = json.dumps(ready)
        for kind, text in [
            ("denied", f"{TOKEN}x"),
            ("invalid", "\n"),
            ("invalid", f"{TOKEN}\n{TOKEN}"),
            ("invalid", TOKEN * 100),
        ]:
            Path("other").write_text(text)
            result = run(*ls, "--token-file", "other")
            assert result.returncode == STATUS[kind]
            shown += result.stdout + result.stderr
        refused("invalid", "--token-file", *ls, "--token", TOKEN)
        shown += run(*ls, f"--token={TOKEN}").stderr
        refused("invalid", "No such file", *ls, "--token-file", TOKEN)
        shown += run(*ls, "--token-file", TOKEN).stderr
        process.terminate()
        assert TOKEN not in shown + "".join(process.communicate(timeout=30))


def test_tls_is_trusted_through_ca(monkeypatch):
    monkeypatch.setenv("ROOST_TOKEN", TOKEN)
    for name in "ours", "theirs":
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        command += " -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        command += f" -out {name}.pem -keyout {name}.key"
        subprocess.run(command.split(), check=True, capture_output=True)
    tls = "--tls-cert", "ours.pem", "--tls-key", "ours.key"
    with serving("--listen", "127.0.0.1:0", *tls) as (ready, _):
        ls = "ls", "--address", ready["tcp_address"].replace("127.0.0.1", "localhost")
        assert ok(*ls, "--ca", "ours.pem") == {"objects": []}
        refused("denied", "certificate", *ls, "--ca", "theirs.pem")


def test_a_silent_server_ends_in_a_timeout(monkeypatch):
    monkeypatch.setenv("ROOST_TOKEN", TOKEN)
    refused("invalid", "--timeout", "ls", "--timeout", "nan")
    with serving("--listen", "127.0.0.1:0") as (ready, process):
        process.send_signal(signal.SIGSTOP)
        for address in ready["address"], ready["tcp_address"]:
            refused("timeout", "", "ls", "--address", address, "--timeout", 0.1)


def test_a_backup_needs_a_new_folder_and_can_be_served(node):
    ok("put", "w", save("in", gaussian(1000)))
    result = ok("backup", "copy")
    assert result["bytes"] == sum(file.stat().st_size for file in Path("copy").iterdir())
    refused("conflict", "empty folder", "backup", "copy")
    with serving("--data", "copy", "--socket", "copy.sock") as (ready, _):
        assert np.array_equal(fetch("w", "--address", ready["address"]), gaussian(1000))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_backup_leaves_nothing(node, ending):
    node.send_signal(signal.SIGSTOP)  # So that the backup cannot finish first.
    with started("backup", "copy") as backup:
        deadline = time.monotonic() + 30
        while not Path("copy").exists():
            assert time.monotonic() < deadline
            time.sleep(0.005)
        backup.send_signal(ending)
        assert backup.wait(30) == -ending
        assert "no backup" in backup.stderr.read()
    assert not Path("copy").exists()


@pytest.mark.parametrize(
    "command", ["", "serve", "put", "get", "ls", "rm", "load", "search", "backup"]
)
def test_help_has_examples(command):
    result = run(*command.split(), "--help")
    assert result.returncode == 0
    assert f"Examples:\n  roost {command}" in result.stdout


def test_the_program_and_the_package_have_one_version():
    assert run("--version").stdout.split()[-1] == roost.__version__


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
    assert run("ls", "a/").stdout.splitlines()[1].split()[:3] == ["a/1", "tensor", "float32"]
    ok("rm", "[a/1,é]")
    assert list(listing()) == ["a/1"]
    refused("not_found", "é", "rm", "[a/1,é]")


def test_ls_says_where_objects_lie_and_how_long_they_last(node):
    ok("put", "a", save("in", [1]), "--place", "host", "--ttl", 3600, "--no-durable")
    ok("put", "b", "in.npy", "--place", "device", "--device", "cpu:1")
    with roost.connect() as db:
        db.put("c", {"x": np.ones((2, 3), "i1")}, place="host")
    a, b, c = listing().values()
    assert (a["location"], a["durable"], 3500 < a["ttl_seconds"] <= 3600) == ("host", False, True)
    assert (b["location"], b["durable"], b["ttl_seconds"]) == ("device", True, None)
    assert c["fields"] == [{"name": "x", "dtype": "int8", "shape": [2, 3], "location": "host"}]
    lines = run("ls").stdout.splitlines()
    assert lines[2].split()[-5:] == ["device", "cpu:1", "yes", "-", "-"]
    assert lines[3].split()[:2] == ["c", "tuple"]
    refused("invalid", "ttl", "put", "a", "in.npy", "--ttl=-1")


def test_get_takes_rows_and_fields(node):
    values = gaussian(10, 3)
    with roost.connect() as db:
        db.put("w", values)
        db.put("pair", {"a": -values, "b": values})
    for rows in "2:5", ":3", "-3:", ":", "::-2", "8:1:-3", "5:99", "7:2":
        expected = values[slice(*(int(part) if part else None for part in rows.split(":")))]
        np.testing.assert_array_equal(fetch("w", "--rows", rows), expected, strict=True)
    np.testing.assert_array_equal(fetch("pair", "--field", "a", "--rows", "1:2"), -values[1:2])
    for rows in "5", "1:2:3:4", "a:b", "1.5:", f"{2**70}:":
        refused("invalid", "START:STOP", "get", "w", "out.npy", "--rows", rows)
    refused("invalid", "step", "get", "w", "out.npy", "--rows", "::0")
    refused("conflict", "--field", "get", "pair", "out.npy")
    refused("not_found", '"c"', "get", "pair", "out.npy", "--field", "c")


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


def test_a_paused_load_has_only_a_lease_and_stops_once_it_has_lost_that():
    file = save("x", np.ones((400_000, 128), "i1"))
    with serving(), roost.connect() as db, started("load", "t", file, "--no-durable") as load:
        db.wait("t:loading", timeout=60)
        load.send_signal(signal.SIGSTOP)
        marker = listing()["t:loading"]
        assert (marker["durable"], 0 < marker["ttl_seconds"] <= 10) == (False, True)
        successor = db.put("t:loading", [])
        load.send_signal(signal.SIGCONT)
        assert load.wait(60) == STATUS["conflict"]
        assert "taken over" in load.stderr.read()
        assert db.info("t:loading").version == successor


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


def test_the_two_matrices_need_two_files(search):
    refused("invalid", "same file", *search, "--out-ids", "o.npy", "--out-distances", "./o.npy")
    assert not Path("o.npy").exists()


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
