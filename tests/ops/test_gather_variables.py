import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import run_python
from tfops._library import raw_ops
from tfops.testing import assert_close

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def op_types(function):
    graph = tf.function(function, autograph=False).get_concrete_function().graph
    return {op.type for op in graph.get_operations()}


def output_and_gradient(variable, **options):
    with tf.GradientTape() as tape:
        output = tfops.gather(variable, [2, 0, 2], **options)
    return output, tape.gradient(output, variable)


@pytest.mark.parametrize("kind", [tf.Variable, keras.Variable])
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_reads_in_place_and_has_a_gradient(kind, axis):
    variable = kind(TABLE)
    counts = [[1], [0], [2], [0]] if axis != 1 else [1, 0, 2]

    def step():
        return output_and_gradient(variable, axis=axis)

    for output, gradient in (step(), tf.function(step, autograph=False)()):
        assert_close(output, np.take(TABLE, [2, 0, 2], axis))
        assert_close(gradient, np.broadcast_to(counts, TABLE.shape))
        assert isinstance(gradient, tf.IndexedSlices) == (axis != 1)
    assert "ReadVariableOp" not in op_types(step)


def test_a_tape_sees_a_variable_inside_a_function():
    variable = tf.Variable(TABLE)
    function = tf.function(lambda: tfops.gather(variable, [-1, 3], mode="negative"))
    with tf.GradientTape() as tape:
        output = function()
    assert_close(tape.gradient(output, variable), [[0] * 3] * 3 + [[2] * 3])


def test_keeps_its_place_among_updates():
    variable = tf.Variable(TABLE)

    @tf.function
    def step():
        before = tfops.gather(variable, 1)
        variable.scatter_add(tf.IndexedSlices([[10.0] * 3], [1]))
        return before, tfops.gather(variable, 1)

    assert_close(step(), [TABLE[1], TABLE[1] + 10])


def test_follows_a_variable_that_changes_shape():
    variable = tf.Variable(TABLE, shape=tf.TensorShape(None))
    step = tf.function(lambda: output_and_gradient(variable, axis=-1), autograph=False)
    step()
    variable.assign([5.0, 6.0, 7.0])
    output, gradient = step()
    assert_close(output, [7, 5, 7])
    assert_close(gradient, [1, 0, 2])


def test_refuses_a_handle_of_another_dtype():
    with pytest.raises(tf.errors.InvalidArgumentError, match="the variable holds float"):
        raw_ops.tfops_resource_gather(tf.Variable(TABLE).handle, [0], tf.float64)


def test_mixed_precision_casts_the_rows_and_not_the_table():
    class Lookup(keras.layers.Layer):
        def build(self):
            self.table = self.add_weight(TABLE.shape, keras.initializers.Constant(TABLE))

        def call(self, indices):
            return tfops.gather(self.table, indices)

    layer = Lookup(dtype="mixed_bfloat16")
    with tf.GradientTape() as tape:
        output = layer(tf.ones([5000], tf.int32))
    gradient = tape.gradient(output, layer.table)
    assert output.dtype == tf.bfloat16
    assert isinstance(gradient, tf.IndexedSlices)
    assert_close(gradient, np.outer([0, 5000, 0, 0], [1, 1, 1]))
    assert "ReadVariableOp" not in op_types(lambda: layer(tf.constant([1])))


def test_reads_the_value_of_a_stateless_scope():
    variable = keras.Variable(TABLE)
    with keras.StatelessScope([(variable, -TABLE)]):
        assert_close(tfops.gather(variable, 1), -TABLE[1])


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_optimizers_take_the_slices(optimizer):
    ours, stock = keras.Variable(TABLE), keras.Variable(TABLE)
    with tf.GradientTape() as tape:
        outputs = [tfops.gather(ours, [2, 9, 0, 2], mode="zero"), tf.gather(stock.value, [2, 0, 2])]
    keras.optimizers.get(optimizer).apply(tape.gradient(outputs, [ours, stock]), [ours, stock])
    assert not np.array_equal(ours, TABLE)
    assert_close(ours, stock)


def check_mirrored_variables():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def check(kind):
        with strategy.scope():
            variable = kind(TABLE)

        def step():
            return strategy.run(output_and_gradient, [variable])

        def read():
            return tfops.gather(variable, 1)

        for results in (step(), tf.function(step, autograph=False)()):
            for output, gradient in strategy.experimental_local_results(results):
                assert_close(output, TABLE[[2, 0, 2]])
                assert_close(gradient.indices, [2, 0, 2])
        assert_close(read(), TABLE[1])
        assert "ReadVariableOp" not in op_types(step) | op_types(read)

    check(tf.Variable)
    check(keras.Variable)
    with strategy.scope():
        total = tf.Variable(
            TABLE,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
    assert_close(tfops.gather(total, 1), 2 * TABLE[1])


def test_mirrored_variables():
    # A process can split its CPU into two devices only before its first op.
    run_python("-c", "import tests.ops.test_gather_variables as t; t.check_mirrored_variables()")


def test_a_variable_on_a_device_without_kernels():
    # As a GPU is to a build without CUDA.
    script = """
import tensorflow as tf, tfops

with tf.device("/device:XLA_CPU:0"):
    table = tf.Variable([1.0, 2.0, 4.0])
assert "XLA_CPU" in table.device

def run():
    with tf.GradientTape() as tape:
        rows = tfops.gather(table, [2, 0, 2])
    return rows, tape.gradient(rows, table)

for rows, gradient in (run(), tf.function(run, autograph=False)()):
    print(rows.numpy(), gradient.indices.numpy(), gradient.values.numpy())
"""
    result = run_python("-c", script, TF_XLA_FLAGS="--tf_xla_enable_xla_devices")
    assert result.stdout.splitlines() == ["[4. 1. 4.] [2 0 2] [1. 1. 1.]"] * 2
