"""Inverter profiles, and how a set-point becomes their actions."""
