"""Reinforcement learning: the battery as a Gymnasium environment, and a policy as a controller."""
