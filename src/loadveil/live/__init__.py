"""The service that drives a real battery: its loop, its saved state, one module per device."""
