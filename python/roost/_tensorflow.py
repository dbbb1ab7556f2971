"""Makes a graph of a TensorFlow function: traces it, and names its inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from roost._error import Error, wrong_type
from roost._graph import Graph
from roost._tf_node import Converted, Refusal, to_dense
from roost._tf_parts import Entries, Extents, Indices, Input

if TYPE_CHECKING:
    from roost._tf_convert import Converter

Named = list[tuple[str, Any]]


def from_tensorflow(function: Any, input_signature: Sequence[Any] | None = None) -> Graph:
    """A `tf.function`, plain function, Keras model or SavedModel signature, with its weights.

    `input_signature` has a `tf.TensorSpec` or `tf.SparseTensorSpec`, or a dict or list of them, for
    each argument. It may be left out if the function has its own. Inputs and outputs are named by
    their keys in a dict; other inputs by their argument, and another output "output". One
    `unsupported` error lists every operation that cannot be converted.
    """
    import tensorflow as tf

    from roost._tf_convert import Converter

    concrete = _trace(function, input_signature)
    converter = Converter()
    arguments = _add_inputs(converter, dict(_check_names(_inputs_of(concrete), "inputs")))
    placeholders = concrete.inputs[len(arguments) :]
    arguments += map(converter.captured, concrete.captured_inputs, placeholders)

    results = iter(converter.call(concrete.graph, arguments))
    for name, output in _check_names(
        list(_leaves("output", concrete.structured_outputs)), "outputs"
    ):
        value, *_ = (next(results) for _ in tf.nest.flatten(output, expand_composites=True))
        try:
            if not isinstance(output, tf.Tensor | tf.TensorSpec):
                raise Refusal("it must be a dense tensor")
            if value is not None:
                converter.graph.output(name, to_dense(value))
        except Refusal as refusal:
            converter.refuse(f"an output ({refusal})", name)
    converter.check()
    return converter.graph


def _trace(function: Any, signature: Sequence[Any] | None) -> Any:
    import tensorflow as tf

    if not callable(function):
        raise wrong_type("the model", "a function, a Keras model or a signature", function)
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        if signature is not None:
            raise Error("invalid", "the function is traced already; leave out input_signature")
        return function
    if hasattr(function, "layers"):
        return _trace_keras(function, signature)
    if not hasattr(function, "get_concrete_function"):
        function = tf.function(function)
    if signature is not None:
        return function.get_concrete_function(*signature)
    if function.input_signature is not None:
        return function.get_concrete_function()
    loaded = getattr(function, "concrete_functions", [])
    if len(loaded) != 1:
        raise Error("invalid", "the function has no input signature of its own; give one")
    return loaded[0]


def _trace_keras(model: Any, signature: Sequence[Any] | None) -> Any:
    import tensorflow as tf

    if signature is not None:
        call = tf.function(lambda inputs, *more: model(inputs, *more, training=False))
        return call.get_concrete_function(*signature)
    if not getattr(model, "inputs", None):
        raise Error("invalid", "the model declares no inputs; give input_signature")
    # A Sequential model has only the list.
    declared = getattr(model, "input", model.inputs[0])
    flat = tf.nest.flatten(declared)
    names = sorted(declared) if isinstance(declared, dict) else [tensor.name for tensor in flat]
    specs = {
        name: (tf.SparseTensorSpec if getattr(x, "sparse", 0) else tf.TensorSpec)(x.shape, x.dtype)
        for name, x in zip(names, flat, strict=True)
    }

    def by_name(inputs: dict[str, Any]) -> Any:
        packed = tf.nest.pack_sequence_as(declared, [inputs[name] for name in names])
        return model(packed, training=False)

    return tf.function(by_name).get_concrete_function(specs)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """In the order of `tf.nest.flatten`."""
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from _leaves(str(key), value[key])
    elif isinstance(value, list | tuple):
        names = getattr(value, "_fields", [f"{name}_{place}" for place in range(len(value))])
        for own, item in zip(names, value, strict=True):
            yield from _leaves(own, item)
    elif hasattr(value, "dtype"):
        yield name, value


def _inputs_of(concrete: Any) -> Named:
    positional, keywords = concrete.structured_input_signature
    given = concrete.function_type.bind(*positional, **keywords).arguments
    return [leaf for name, value in given.items() for leaf in _leaves(name, value)]


def _find_triple(name: str, specs: Mapping[str, Any]) -> list[str]:
    """A SavedModel's signature has a sparse tensor as three dense ones: "x", "x_1" and "x_2"."""
    import tensorflow as tf

    first = specs[name]
    if not isinstance(first, tf.TensorSpec) or first.shape.rank != 2 or first.dtype != tf.int64:
        return []
    stem, _, number = name.rpartition("_")
    for prefix, start in [(name, 0), *([(stem, int(number))] if number.isdecimal() else [])]:
        names = [name, f"{prefix}_{start + 1}", f"{prefix}_{start + 2}"]
        if all(isinstance(specs.get(own), tf.TensorSpec) for own in names):
            indices, values, extents = (specs[own].shape for own in names)
            if values.rank == 1 and indices[0] is None and indices[1] and extents == indices[1:]:
                return names
    return []


def _check_names(named: Named, what: str) -> Named:
    seen = set()
    for name, _ in named:
        if name in seen:
            raise Error("invalid", f"two {what} would have the name {name!r}")
        seen.add(name)
    return named


def _add_inputs(converter: "Converter", specs: Mapping[str, Any]) -> list[Converted | None]:
    """Gives what stands for each of the traced graph's inputs."""
    import tensorflow as tf

    triples = {name: _find_triple(name, specs) for name in specs}
    later = {name for triple in triples.values() for name in triple[1:]}
    parts: dict[str, Sequence[Converted | None]] = {}
    for name, spec in specs.items():
        if name in later:
            continue
        if triple := triples[name]:
            spec = tf.SparseTensorSpec([None] * spec.shape[1], specs[triple[1]].dtype)
        is_sparse = isinstance(spec, tf.SparseTensorSpec)
        is_tensor = is_sparse or isinstance(spec, tf.TensorSpec)
        if is_tensor and (spec.dtype.is_floating or spec.dtype.is_integer or spec.dtype.is_bool):
            parts[name] = _add_input(converter.graph, name, spec, is_sparse)
        else:
            converter.refuse("an input that is no dense or sparse tensor of numbers", name)
            parts[name] = [None] * len(tf.nest.flatten(spec, expand_composites=True))
        parts.update({own: [part] for own, part in zip(triple, parts[name], strict=False)})
    return [part for name in specs for part in parts[name]]


def _add_input(graph: Graph, name: str, spec: Any, is_sparse: bool) -> list[Converted]:
    shape = None if spec.shape.rank is None else spec.shape.as_list()
    tensor = graph.input(name, spec.dtype.name, shape, sparse=is_sparse)
    if not is_sparse:
        return [tensor]
    if shape is None:
        raise Error("invalid", f"the rank of sparse input {name!r} must be known")
    source = Input(name, tensor, len(shape))
    return [Indices(source, len(shape) == 2), Entries(source, tensor, source), Extents(source)]
