"""The reader protocol, its registry, and one module per file format."""
