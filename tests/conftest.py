import gc

import pytest
import tensorflow as tf
from absl import flags

from tests.support import devices

# tf.test.TestCase reads its flags, which only absl's own runner parses.
flags.FLAGS.mark_as_parsed()


def pytest_collection_modifyitems(config, items):
    # tf.test.TestCase has a helper of this name, which every subclass inherits as a skipped test.
    inherited = [item for item in items if item.name == "test_session"]
    items[:] = [item for item in items if item.name != "test_session"]
    config.hook.pytest_deselected(items=inherited)


def pytest_collection_finish():
    # Otherwise each full collection walks all of TensorFlow's modules.
    gc.freeze()


@pytest.fixture(params=devices())
def device(request):
    with tf.device(request.param):
        yield
