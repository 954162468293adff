"""Halves the time that TensorFlow takes to import, in the processes that the tests start."""

import gc
import os
import sys

# The import makes a million objects and frees almost none.
gc.set_threshold(100_000)

# Keras imports whichever of these it finds. None makes a module look absent.
for name in {"matplotlib", "scipy", "sklearn"} - {*os.environ.get("NEEDS", "").split()}:
    sys.modules[name] = None
