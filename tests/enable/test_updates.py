"""The rule that ends an expression in the update of a variable."""

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tfops
from tests.enable.support import TestCase, beside_a_convolution

UPDATE = "_TfopsUpdate"


class UpdateTest(TestCase):
    def update(self, step, start, *inputs):
        """Holds a variable after `step` against stock's, and returns the ops that ran."""
        variable = tf.Variable(start)
        function = beside_a_convolution(lambda *inputs: step(variable, *inputs))

        def run():
            variable.assign(np.array(start))
            return function(*inputs), function(*inputs), variable.numpy()

        return self.compare(run)

    @parameterized.product(how=["assign_add", "assign_sub"], shape=[[], [7], [3, 300, 131]])
    def test_a_product(self, how, shape):
        def step(variable, x, rate):
            getattr(variable, how)(x * rate)
            return variable + 0

        counts = self.update(step, *map(self.normal, (shape, shape, [])))
        self.assertEqual((counts[UPDATE], counts["Mul"]), (2, 0))

    def test_a_gradient_of_a_half_type_that_is_broadcast(self):
        def step(variable, x, y):
            variable.assign_sub(tf.cast(x, "float32") / tf.sqrt(y * y + 1))
            return x

        inputs = self.normal([5, 1], "bfloat16"), self.normal([90])
        self.assertEqual(self.update(step, self.normal([5, 90]), *inputs)[UPDATE], 2)

    def test_what_was_read_before_keeps_its_values(self):
        def step(variable, x):
            before = variable.value()
            variable.assign_add(x * 2)
            return before

        self.assertEqual(self.update(step, *map(self.normal, [[40, 50]] * 2))[UPDATE], 2)

    @parameterized.parameters(
        lambda variable, x: variable.assign_add((x - variable) * 0.5),
        lambda variable, x: (y := x * x, variable.assign_add(y)),
        lambda variable, x: variable.assign(x * x),
        lambda variable, x: variable.assign_add(tf.reduce_sum(x[None, None] * 2, [0, 1])),
    )
    def test_near_misses(self, step):
        self.assertNotIn(UPDATE, self.update(step, *map(self.normal, [[4, 5]] * 2)))

    @parameterized.parameters("float32", "float64")
    def test_a_variable_of_another_shape_or_type_is_refused_and_kept(self, dtype):
        variable = tf.Variable(tf.ones([4, 5], dtype), shape=tf.TensorShape(None))

        def step(x):
            tf.raw_ops.AssignSubVariableOp(resource=variable.handle, value=x * 2)
            return x

        x = tf.ones([5] if dtype == "float32" else [4, 5])
        with tfops.enable(), self.assertRaises((tf.errors.InvalidArgumentError, ValueError)):
            beside_a_convolution(step, "nothing")(x)
        self.assertAllEqual(variable, np.ones([4, 5]))

    def test_a_session_whose_fetches_change(self):
        with tf.Graph().as_default(), tfops.enable(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder("float32", [1, 4, 4, 1])
            y = tf.nn.conv2d(x, x[0, :1, :1, None], 1, "SAME")
            variable = tf.Variable(tf.zeros(x.shape))
            change = y * 3
            step = variable.assign_add(change, read_value=False)
            session.run(variable.initializer)
            for fetches in (step, [step, change], step):
                session.run(fetches, {x: np.ones(x.shape)})
            self.assertAllEqual(session.run(variable), np.full(x.shape, 9))

    @parameterized.parameters("sgd", "adam", "adamw", "rmsprop")
    def test_optimizers(self, optimizer):
        layers = keras.layers
        x, y = self.normal([4, 6, 6, 3]), self.normal([4, 4, 4, 8])

        def train():
            keras.utils.set_random_seed(0)
            model = keras.Sequential([layers.Conv2D(8, 3), layers.BatchNormalization()])
            model.layers[0].use_bias = False  # Its gradient would be rounding alone.
            model.compile(optimizer, "mse")
            for _ in range(3):
                model.train_on_batch(x, y)
            return model.get_weights()

        self.assertIn(UPDATE, self.compare(train))
