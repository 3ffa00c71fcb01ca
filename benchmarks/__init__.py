"""Benchmarks of nnconv beside its peers. They write the figures of docs/performance.md."""

import os

# These would hold numpy to an old BLAS kernel, and are read when it is first imported.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
