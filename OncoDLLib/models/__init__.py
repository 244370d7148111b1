"""Networks, model bundles and inference."""

import os

# Read by torch as it loads. On Linux, huge pages spare the page faults that otherwise take a fifth of CPU inference.
if os.path.exists("/sys/kernel/mm/transparent_hugepage"):  # noqa: PTH110
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
