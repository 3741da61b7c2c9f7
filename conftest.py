"""The tests run side by side and on small tensors, where more threads only get in the way."""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
