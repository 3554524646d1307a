"""Run one task per home on a Dask cluster, and resume interrupted runs."""
