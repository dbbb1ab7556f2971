"""What `from_tensorflow` makes computes what TensorFlow does. test_tensorflow.py runs these."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import roost

TABLE = np.random.default_rng(0).standard_normal((30, 5), np.float32)
IDS, WEIGHTS = (tf.SparseTensorSpec([None, None], dtype) for dtype in (tf.int64, tf.float32))


def lists(rng, shape=(6, 5), lowest=0):
    """Ids and weights. The second row is empty, and the last is not."""
    present = rng.random(shape) < 0.5
    present[1], present[-1] = False, True
    indices = np.argwhere(present)
    ids = tf.SparseTensor(indices, rng.integers(lowest, len(TABLE), len(indices)), shape)
    return ids, ids.with_values(rng.uniform(-0.5 * bool(lowest), 2, len(indices)).astype("f4"))


def spec_of(value):
    shape = [None, *value.shape[1:]]
    kind = tf.SparseTensorSpec if isinstance(value, tf.SparseTensor) else tf.TensorSpec
    return kind(shape, value.dtype)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), 1e-5, 1e-5, strict=True)


def check(db, function, **inputs):
    db.put_graph("g", roost.from_tensorflow(function, [spec_of(x) for x in inputs.values()]))
    assert_close(db.run("g", inputs)["output"], function(*inputs.values()))
    return db.explain("g", inputs)


@pytest.mark.parametrize("options", [{}, {"allow_fast_lookup": True}])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_a_lookup_is_one_batchable_kernel(local, rng, combiner, weighted, options):
    table = tf.Variable(TABLE)

    def lookup(ids, weights):
        chosen = weights if weighted else None
        return tf.nn.embedding_lookup_sparse(table, ids, chosen, combiner, **options)

    ids, weights = lists(rng)
    plan = check(local, lookup, ids=ids, weights=weights)
    assert (plan.kernels, plan.batchable) == (1, True)


@pytest.mark.parametrize(("shape", "default_id"), [((9, 3), None), ((9, 3), 7), ((4, 3, 2), None)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_a_safe_lookup_drops_and_fills(local, rng, combiner, weighted, shape, default_id):
    def lookup(ids, weights):
        chosen = weights if weighted else None
        return tf.nn.safe_embedding_lookup_sparse(TABLE, ids, chosen, combiner, default_id)

    ids, weights = lists(rng, shape, lowest=-15)
    assert check(local, lookup, ids=ids, weights=weights).batchable


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.sparse.sparse_dense_matmul(x, TABLE),
        lambda x: tf.sparse.sparse_dense_matmul(x * 3, TABLE.T, adjoint_b=True),
        lambda x: tf.sparse.sparse_dense_matmul(x.with_values(x.values / 4), TABLE),
        lambda x: tf.sparse.reduce_sum(x, axis=1),
        lambda x: tf.sparse.reduce_sum(tf.cast(x, tf.float64), axis=-1, keepdims=True),
        lambda x: tf.ones([x.dense_shape[0], 1]) * tf.cast(x.dense_shape[1], tf.float32),
    ],
)
def test_products_and_sums(local, rng, function):
    assert check(local, function, x=lists(rng, (6, 30))[1]).batchable


def whole(x):
    return tf.cast(4 * x, tf.int32)


MATHS = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor is_finite is_inf is_nan log
    log1p negative reciprocal reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod
    reduce_sum rint round rsqrt sigmoid sign sin sinh sqrt square tan tanh"""
LAYERS = "elu gelu l2_normalize leaky_relu log_softmax relu selu silu softmax softplus softsign"
DENSE = [
    *(getattr(tf.math, name) for name in MATHS.split()),
    *(getattr(tf.nn, name) for name in LAYERS.split()),
    *(tf.ones_like, tf.zeros_like, tf.shape, tf.size, tf.transpose, tf.argmax, tf.argmin),
    lambda x: tf.nn.relu6(9 * x) + tf.clip_by_value(x, -0.1, 0.2),
    lambda x: tf.add_n([x, x**2.0, tf.math.squared_difference(x, 1.0)]),
    lambda x: tf.math.divide_no_nan(x, tf.round(x)) + tf.math.multiply_no_nan(1 / x, tf.round(x)),
    lambda x: x // 0.3 + x % 0.3 + x % -0.3,
    lambda x: whole(x) // 3 + 10 * (whole(x) % 3) + 100 * (whole(x) // -2),
    lambda x: ((x > 0) & (x <= 0.5)) | ~(x >= -0.5) | (whole(x) == 1) | (whole(x) != 0) & (x < 0),
    lambda x: tf.reduce_any(x > 0.5, 1) & tf.reduce_all(x > -0.8, axis=[1]),
    lambda x: tf.reduce_sum(x, []) + tf.reduce_mean(x, [0, -1], keepdims=True),
    lambda x: tf.where(x > 0, x, 2.0) + tf.compat.v1.where(x[:, 0, 0] > 0, x, -x),
    lambda x: tf.matmul(x, x, transpose_b=True),
    lambda x: tf.matmul(x[0], x[1], transpose_a=True),
    lambda x: tf.nn.bias_add(tf.einsum("bij,jk->bik", x, TABLE[:4]), TABLE[0]),
    lambda x: tf.tensordot(x, TABLE[:4], 1),
    lambda x: tf.linalg.band_part(x, 0, -1) + tf.linalg.band_part(x, 1, 0),
    lambda x: tf.stack(tf.unstack(x, axis=1)[::-1], axis=-1),
    lambda x: tf.concat(tf.split(x, 2, axis=2)[::-1] + tf.split(x, [1, -1], -1), axis=-1),
    lambda x: tf.reshape(x, [tf.shape(x)[0], -1]),
    lambda x: tf.squeeze(tf.expand_dims(x, -2)[1:, ..., None, ::-2], [2]),
    lambda x: x[-1, :, 1] + tf.slice(x, [1, 0, 2], [1, -1, 1])[0, :, 0],
    lambda x: tf.tile(x, [1, 2, 1]) + tf.broadcast_to(x[:, :1], [tf.shape(x)[0], 6, 4]),
    lambda x: tf.fill(tf.shape(x)[:1], 2) * tf.range(tf.shape(x)[0]) + tf.rank(x),
    lambda x: tf.pad(tf.pad(x, [[0, 0], [1, 2], [3, 0]]), [[1, 0]] * 3, constant_values=7),
    lambda x: tf.nn.embedding_lookup(TABLE, whole(x) + 4),
    lambda x: (
        tf.gather(x, [3, 0], axis=2)[..., 0] + tf.gather_nd(x, [[0, 1], [1, 2], [4, 0]])[:, 0]
    ),
    lambda x: tf.one_hot(whole(x), 3, on_value=5.0, off_value=-1.0),
    lambda x: tf.raw_ops.Bucketize(input=tf.round(4 * x), boundaries=[-1.0, 0.0, 1.5]),
    lambda x: tf.cumsum(x, 1, exclusive=True) + tf.cumsum(x, -1, reverse=True),
    lambda x: tf.math.top_k(x, 2).values * tf.cast(tf.math.top_k(x, 2).indices, tf.float32),
    lambda x: tf.compat.v1.nn.fused_batch_norm(x[..., None], [2.0], [1.0])[0],
    lambda x: tf.compat.v1.nn.fused_batch_norm(x[None], *np.abs(TABLE[:4, :4]), is_training=False)[
        0
    ],
]


@pytest.mark.parametrize("function", DENSE, ids=range(len(DENSE)))
def test_dense_operations(local, rng, function):
    check(local, lambda x: function(x), x=tf.constant(rng.uniform(-1, 1, (5, 3, 4)), tf.float32))


def test_a_keras_model_with_a_sparse_input(local, rng):
    clicks = keras.Input([30], sparse=True, name="clicks")
    items = keras.Input([3], dtype="int32", name="items")
    embedded = keras.layers.Embedding(30, 8)(items)
    attended = keras.layers.MultiHeadAttention(2, 4)(embedded, embedded)
    parts = [keras.layers.Dense(8, "gelu")(clicks), keras.layers.Flatten()(attended)]
    joined = keras.layers.BatchNormalization()(keras.layers.Concatenate()(parts))
    score = keras.layers.Dense(2, "softmax")(keras.layers.Dropout(0.5)(joined))
    model = keras.Model([items, clicks], {"score": score})
    model.set_weights([rng.uniform(0.1, 0.3, each.shape) for each in model.get_weights()])
    inputs = {"items": rng.integers(30, size=(6, 3), dtype="i4"), "clicks": lists(rng, (6, 30))[1]}
    graph = roost.from_tensorflow(model)
    expected = model([tf.constant(inputs["items"]), inputs["clicks"]])["score"]
    assert_close(local.run(graph, inputs)["score"], expected)
    assert local.explain(graph, inputs).batchable


def test_a_sequential_keras_model(local):
    model = keras.Sequential([keras.Input([5], name="x"), keras.layers.Dense(2)])
    assert_close(local.run(roost.from_tensorflow(model), {"x": TABLE})["output"], model(TABLE))


def test_a_saved_model_by_its_function_and_by_its_signature(local, rng, tmp_path):
    module = tf.Module()
    module.table = tf.Variable(TABLE)
    pool = tf.function(lambda ids: tf.nn.safe_embedding_lookup_sparse(module.table, ids))

    @tf.function(input_signature=[dict.fromkeys("abcde", IDS), tf.TensorSpec([None, 5])])
    def score(ids, bias):
        return {"y": tf.concat([pool(ids[name]) + bias for name in "abcde"], 1), "b": -bias}

    module.score = score
    tf.saved_model.save(module, tmp_path, signatures=score)
    loaded = tf.saved_model.load(tmp_path)
    ids = {name: lists(rng)[0] for name in "abcde"}
    flat = dict(zip(["ids", "ids_3", "ids_6", "ids_9", "ids_12"], ids.values(), strict=True))
    for function, inputs in (loaded.score, ids), (loaded.signatures["serving_default"], flat):
        outputs = local.run(roost.from_tensorflow(function), {**inputs, "bias": TABLE[:6]})
        for name, expected in score(ids, TABLE[:6]).items():
            assert_close(outputs[name], expected)


def test_lists_of_any_width_share_a_plan_and_last_rows_may_be_empty(local):
    def lookup(ids):
        return tf.nn.safe_embedding_lookup_sparse(TABLE, ids)

    local.put_graph("g", roost.from_tensorflow(lookup, [IDS]))
    for width in range(1, 9):
        ids = tf.ragged.constant([list(range(width)), []], tf.int64).to_sparse()
        assert_close(local.run("g", {"ids": ids})["output"], lookup(ids))
    assert local.stats()["compilations"] == 1


def test_a_sparse_tensor_is_stored_and_a_bad_id_names_its_input(local, rng):
    ids, weights = lists(rng)
    local.put("x", weights)
    assert_close(local.get("x").to_dense(), tf.sparse.to_dense(weights))
    graph = roost.from_tensorflow(lambda a: tf.nn.embedding_lookup_sparse(TABLE, a, None), [IDS])
    with pytest.raises(roost.Error, match=r"lookup of a.*id 30 is outside"):
        local.run(graph, {"a": ids.with_values(0 * ids.values + 30)})


def test_all_that_is_missing_is_named_at_once():
    count = tf.Variable(0)
    known = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)

    def model(ids, weights, text):
        count.assign_add(1)
        large = tf.sparse.retain(ids, ids.values > 5)
        return {
            "a": tf.math.lgamma(tf.sparse.to_dense(weights)),
            "b": tf.strings.to_hash_bucket_fast(text, 9),
            "c": tf.nn.embedding_lookup_sparse(TABLE, ids.with_values(ids.values % 9), None),
            "d": tf.sparse.reduce_sum(weights, axis=0),
            "e": tf.nn.embedding_lookup_sparse(TABLE, large, None),
            "f": known.lookup(tf.constant([1])),
            "g": weights,
        }

    with pytest.raises(roost.Error) as caught:
        roost.from_tensorflow(model, [IDS, WEIGHTS, tf.TensorSpec([None], tf.string)])
    assert caught.value.kind == "unsupported"
    missing = "AssignAddVariableOp Lgamma SparseToDense StringToHashBucketFast FloorMod Greater"
    for name in [*missing.split(), "SparseReduceSum", "LookupTableFindV2", "'text'", "'g'"]:
        assert name in str(caught.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda ids, w: tf.nn.embedding_lookup_sparse(TABLE, ids, w, max_norm=1),
        lambda ids, w: tf.nn.embedding_lookup_sparse([TABLE, TABLE], ids, w),
        lambda ids, w: tf.nn.embedding_lookup_sparse(
            TABLE, tf.sparse.retain(ids, w.values > 0), None
        ),
        lambda ids, w: tf.nn.embedding_lookup_sparse(TABLE, tf.sparse.reshape(ids, [-1, 1]), None),
        lambda ids, w: tf.sparse.sparse_dense_matmul(tf.sparse.fill_empty_rows(w, 1)[0], TABLE),
        lambda ids, w: tf.sparse.sparse_dense_matmul(w, TABLE, adjoint_a=True),
    ],
)
def test_what_only_resembles_a_lookup_is_refused(function):
    with pytest.raises(roost.Error) as caught:
        roost.from_tensorflow(function, [IDS, WEIGHTS])
    assert caught.value.kind == "unsupported"


def test_a_function_needs_a_signature():
    with pytest.raises(roost.Error, match="signature"):
        roost.from_tensorflow(lambda x: x)
