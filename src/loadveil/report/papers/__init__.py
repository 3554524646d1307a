"""The reports of the paper reproductions."""
