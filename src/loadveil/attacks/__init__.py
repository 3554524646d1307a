"""Attacks: what an observer can infer from a meter."""
