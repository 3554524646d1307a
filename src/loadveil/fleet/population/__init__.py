"""Synthetic homes, generated from differentially private statistics of a fleet."""
