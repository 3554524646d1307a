"""The control loop and its safety checks."""
