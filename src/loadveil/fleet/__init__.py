"""Many homes on Dask. Only the calling process accesses files: workers receive the readings."""

from loadveil.errors import require_extra

require_extra("fleet", "a fleet", "distributed", "fsspec", "cryptography", "scipy")
