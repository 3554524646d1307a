"""The driver protocol, its registry, and one module per device."""
