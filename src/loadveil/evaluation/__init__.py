"""Attacks run against raw and protected meters, and sweeps of controllers and sizes."""
