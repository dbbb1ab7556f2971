"""Tables on every device and over a socket, against NumPy in float64."""

import numpy as np
import pytest

import reference
import roost
from reference import METRICS, assert_nearest, assert_same, fails


@pytest.fixture
def line(db):
    """Ids 0 to 9, each at that distance from the origin."""
    columns = {"seen": int, "score": float, "ok": bool, "camera": str}
    table = db.create_table("line", dim=2, columns=columns)
    ids = np.arange(10)
    cameras = ["door", "gaté"] * 5
    vectors = np.c_[ids, 0 * ids]
    table.upsert(ids, vectors, seen=100 + ids, score=ids / 4, ok=ids % 3 == 0, camera=cameras)
    return table


def matching(table, where):
    return table.search([0, 0], where=where).ids[0].tolist()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("dtype", "dim", "shards"), [("float32", 100, 1), ("float16", 33, 1), (np.float32, 3, 3)]
)
def test_search_and_distances_are_exact(db, rng, metric, dtype, dim, shards):
    table = db.create_table("t", dim=dim, metric=metric, dtype=dtype, shards=shards)
    ids = rng.permutation(1500) * 2**40 - 2**45
    given = rng.normal(1, 1, (1500, dim))
    assert table.upsert(ids, given) == len(table) == 1500
    rows = given.astype(dtype)
    assert_same(table.get(ids).vectors, rows)

    queries = rng.normal(1, 1, (7, dim)).astype(dtype)
    for k in (1, 10, 4096):
        assert_nearest(table.search(queries, k), queries, ids, rows, metric, k)
    assert_nearest(table.search(queries, ids=ids[::9]), queries, ids[::9], rows[::9], metric, 10)

    exact, error = reference.distances(queries, rows, metric)
    for subset, order in [(None, np.argsort(ids)), (ids[::-7], np.arange(1500)[::-7])]:
        found, matrix = table.distances(queries, subset)
        assert_same(found, ids[order])
        assert (matrix.dtype, matrix.shape) == (np.float32, (7, len(order)))
        assert np.all(np.abs(matrix - exact[:, order]) <= error[:, order])


def test_vectors_and_queries_mean_their_values(db):
    table = db.create_table("t", dim=3)
    values = np.array([[1, 2, 3], [4, 5, 6]])
    for given in (
        values.tolist(),
        values.astype(">f4"),
        values.astype("bfloat16"),
        np.asfortranarray(values, np.uint8),
        np.repeat(values, 2, axis=1).astype("f4")[:, ::2],
    ):
        table.upsert([1, 2], given)
        assert_same(table.get([1, 2]).vectors, values.astype("f4"))
        assert table.search(given, k=1).distances.tolist() == [[0], [0]]
        assert table.search(given[1], k=1).ids.tolist() == [[2]]
        assert table.distances(given[0])[1].shape == (1, 2)
        table.delete([1, 2])


def test_ids_come_in_many_forms(line):
    for ids in ([2, 3], (2, 3), {2, 3}, range(2, 4), iter([2, 3]), {2: 0, 3: 0}.keys()):
        assert line.get(ids).ids.tolist() == [2, 3]
    for ids in (np.array([3, 9, 2], ">u2")[::-2], [np.uint64(2), np.int8(3)]):
        assert line.get(ids).ids.tolist() == [2, 3]
    for one in (4, np.int32(4), np.array(4)):
        assert line.get(one).ids.tolist() == [4]
    assert line.delete(0) == 1


def test_an_empty_table_has_no_hits_and_minus_one_is_an_id(db):
    table = db.create_table("t", dim=2)
    for count in (0, 1, 19, 20, 500):
        assert table.search(np.ones((count, 2)), k=5).ids.tolist() == [[]] * count
    table.upsert([-1, 4, 9], [[1, 1], [2, 2], [3, 3]])
    for count in (0, 1, 19, 20, 500):
        assert table.search(np.ones((count, 2)), k=5).ids.tolist() == [[-1, 4, 9]] * count


def test_no_ids_means_no_rows(line):
    for none in ([], set(), range(0), np.empty(0, np.int32)):
        assert line.search([0, 0], ids=none).ids.tolist() == [[]]
        assert line.distances([0, 0], none)[1].shape == (1, 0)
        assert line.get(none).vectors.shape == (0, 2)
        assert line.delete(none) == line.update(none, seen=[], camera=[]) == 0
        assert line.upsert(none, np.empty((0, 2)), seen=1, camera="door") == 0
    with fails("invalid"):
        line.delete()
    assert len(line) == 10


def test_a_missing_id_is_skipped_or_not_found(line):
    assert line.search([0, 0], ids=[77, 3]).ids.tolist() == [[3]]
    assert line.distances([0, 0], [77, 3])[0].tolist() == [3]
    with fails("not_found", "77"):
        line.get([3, 77])
    with fails("not_found", "77"):
        line.update([3, 77], seen=0)
    assert line.get(3)["seen"].tolist() == [103]
    assert line.delete([77, 3]) == 1


def test_the_last_of_a_repeated_id_wins(db):
    table = db.create_table("t", dim=1)
    table.upsert([7, 7], [[1], [2]])
    assert (len(table), table.get(7).vectors.tolist()) == (1, [[2]])


def test_conditions_select_what_python_would(line):
    seen, score, ok, camera = (line[name] for name in ("seen", "score", "ok", "camera"))
    for where, test in [
        (seen < 103, lambda i: i < 3),
        (seen <= np.uint8(103), lambda i: i <= 3),
        (np.int64(103) < seen, lambda i: i > 3),
        (seen >= 102.5, lambda i: i >= 3),
        (seen < 2**64 - 1, lambda i: True),
        (score == np.float32(0.5), lambda i: i == 2),
        (ok == np.True_, lambda i: i % 3 == 0),
        (camera != np.str_("gaté"), lambda i: i % 2 == 0),
        (camera == "roof", lambda i: False),
        (line["id"] > 7, lambda i: i > 7),
        ((seen > 101) & (seen < 105), lambda i: 1 < i < 5),
        (~((score > 1) | (camera == "door")), lambda i: i in (1, 3)),
        (seen.isin(np.array([101, 104, 999])), lambda i: i in (1, 4)),
        (camera.isin({"door", "roof"}), lambda i: i % 2 == 0),
        (~seen.isin([]), lambda i: True),
    ]:
        expected = [i for i in range(10) if test(i)]
        assert matching(line, where) == expected
        assert line.distances([0, 0], where=where)[0].tolist() == expected


def test_delete_takes_ids_a_condition_or_both(line):
    assert line.delete(where=line["seen"] < 102) == 2
    assert line.delete(line["seen"] > 108) == 1
    assert line.delete([2, 3], where=line["camera"] == "door") == 1
    assert line.delete(where=line["seen"] < 0) == 0
    assert matching(line, None) == [3, 4, 5, 6, 7, 8]


def test_a_radius_limits_each_query_alone(line):
    hits = line.search([[0, 0], [50, 0], [5, 0]], k=4, radius=2, columns=["seen", "camera"])
    assert hits.ids.tolist() == [[0, 1, 2], [], [5, 4, 6, 3]]
    assert hits.distances.tolist() == [[0, 1, 2], [], [0, 1, 1, 2]]
    assert hits["seen"].tolist() == [[100, 101, 102], [], [105, 104, 106, 103]]
    assert hits["camera"][0].tolist() == ["door", "gaté", "door"]


def test_columns_keep_their_extreme_values(db):
    integers = [np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)]
    columns = {t.name: np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in integers}
    columns |= {name: np.array([-np.inf, 0.1], name) for name in ("float32", "float64")}
    columns["bool"] = np.array([False, True])
    table = db.create_table("t", dim=1, columns={name: name for name in columns})
    table.upsert([1, 2], [[1], [2]], **{name: v.tolist() for name, v in columns.items()})
    rows = table.get([1, 2])
    for name, values in columns.items():
        assert_same(rows[name], values)
        assert table.search([0], where=table[name] == values[1]).ids.tolist() == [[2]]


def test_strings_come_as_lists_arrays_or_one_for_all(line):
    texts = ["", "a\0b 🦉"]
    for given in (texts, tuple(texts), np.array(texts), np.array(texts, object)):
        line.update([1, 2], camera=given)
        assert line.get([1, 2])["camera"].tolist() == texts
        for one in ("all", np.str_("all"), np.array("all")):
            assert line.update([1, 2], camera=one, seen=np.int8(5)) == 2
            rows = line.get([1, 2])
            assert (rows["camera"].tolist(), rows["seen"].tolist()) == (["all"] * 2, [5, 5])


def test_a_column_left_out_is_kept_but_never_invented(line):
    line.upsert(3, [9, 9], seen=0)
    rows = line.get(3)
    assert (rows.vectors.tolist(), rows["seen"][0], rows["camera"][0]) == ([[9, 9]], 0, "gaté")
    with fails("invalid", "score"):
        line.upsert(50, [9, 9], seen=0, ok=True, camera="door")


def test_a_column_may_share_an_arguments_name(db):
    table = db.create_table("t", dim=1, columns=dict.fromkeys(["ids", "vectors", "self"], int))
    table.upsert([1], [[1]], ids=2, vectors=3, self=4)
    table.update([1], ids=5, self=6)
    table.upsert(ids=[1], vectors=[[7]])
    rows = table.get(1)
    assert [rows.ids[0], rows["ids"][0], rows["vectors"][0], rows["self"][0]] == [1, 5, 3, 6]
    assert rows.vectors.tolist() == [[7]]


def test_a_definition_is_reported_and_guarded(db):
    types = {"a": "str", "b": "string", "c": np.dtype("U4"), "d": np.int16, "e": "f4", "f": "bool"}
    definition = {"dim": 4, "metric": "dot", "columns": types, "dtype": np.float16, "shards": 2}
    db.create_table("t", **definition)
    info = db.info("t")
    of_others = "fields capacity row_shape inputs outputs nodes uses precision max_batch max_delay"
    assert info.keys() == roost.Info.__annotations__.keys() - {*of_others.split(), "pad", "tile"}
    assert (info.kind, info.shape, info.rows, info.dim) == ("table", (0, 4), 0, 4)
    assert (info.metric, info.dtype, info.shards) == ("dot", "float16", 2)
    assert list(info.columns.values()) == ["string"] * 3 + ["int16", "float32", "bool"]
    assert db.create_table("t", **definition, exist_ok=True).info() == db.table("t").info() == info

    db.put("w", [1])
    for conflicting in (
        lambda: db.create_table("t", **definition),
        lambda: db.create_table("t", dim=5, exist_ok=True),
        lambda: db.put("t", [1]),
        lambda: db.table("w"),
    ):
        with fails("conflict"):
            conflicting()


def test_replies_share_nothing_with_requests(line):
    ids = np.array([1, 2])
    for reply in (line.get(ids).ids, line.distances([0, 0], ids)[0]):
        assert reply.flags.writeable
        assert not np.shares_memory(reply, ids)


@pytest.mark.parametrize(("metric", "shards"), [("l2", 1), ("cosine", 2), ("dot", 3)])
def test_a_random_history_agrees_with_a_dict(db, rng, metric, shards):
    columns = {"seen": "int32", "tag": "str"}
    table = db.create_table("t", dim=12, metric=metric, columns=columns, shards=shards)
    model = {}
    for _ in range(150):
        ids = rng.integers(-100, 100, rng.integers(0, 40)).tolist()
        cut, tag = int(rng.integers(30)), str(rng.choice(["a", "b", "c"]))
        where = (table["seen"] < cut) & (table["tag"] != tag)
        chosen = [i for i, row in model.items() if row["seen"] < cut and row["tag"] != tag]
        match rng.choice(["upsert", "upsert", "update", "delete", "delete where"]):
            case "upsert":
                vectors = rng.normal(size=(len(ids), 12)).astype("f4")
                seen = rng.integers(50, size=len(ids))
                table.upsert(ids, vectors, seen=seen, tag=tag)
                for i, vector, time in zip(ids, vectors, seen, strict=True):
                    model[i] = {"vector": vector, "seen": time, "tag": tag}
            case "update":
                assert table.update(model.keys() & ids, seen=cut) == len(model.keys() & ids)
                for i in model.keys() & ids:
                    model[i]["seen"] = cut
            case "delete":
                assert table.delete(ids) == len(model.keys() & ids)
                model = {i: row for i, row in model.items() if i not in ids}
            case "delete where":
                assert table.delete(where=where) == len(chosen)
                model = {i: row for i, row in model.items() if i not in chosen}

        assert len(table) == len(model)
        queries = rng.normal(size=(3, 12)).astype("f4")
        old = [i for i, row in model.items() if row["seen"] < cut]
        for options, live in [({}, list(model)), ({"where": table["seen"] < cut}, old)]:
            hits = table.search(queries, k=5, columns=columns, **options)
            rows = np.reshape([model[i]["vector"] for i in live], (-1, 12))
            assert_nearest(hits, queries, live, rows, metric, 5)
            for name in columns:
                assert hits[name].flat.tolist() == [model[i][name] for i in hits.ids.flat]
