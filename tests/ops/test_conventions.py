"""What TensorFlow's users expect of any op."""

from tests.support import run_python

# A plan has scratch memory for each thread that it may use.
WORKSPACES = """
import tensorflow as tf
from tfops._library import raw_ops

def workspace(batch):
    # The batch is an input, or the op would be folded into a constant on another thread.
    carriers = tf.zeros([0, batch, 64, 64, 32]), tf.zeros([0, 3, 3, 32, 32])
    return raw_ops.tfops_gemm_conv_plan(*carriers, [1, 1], "SAME", algorithm="winograd")[1][0]

def in_dataset(limit):
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = limit
    return next(iter(tf.data.Dataset.range(8, 9).map(workspace).with_options(options)))

print(*map(int, [in_dataset(1), in_dataset(2), in_dataset(64), workspace(8)]))
"""


def test_a_dataset_limits_the_threads():
    output = run_python("-c", WORKSPACES, TF_NUM_INTRAOP_THREADS="4").stdout
    one, two, many, unlimited = map(int, output.split())
    assert one < two < many == unlimited
