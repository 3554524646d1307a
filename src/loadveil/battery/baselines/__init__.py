"""The published controllers that Veil and RL-BLH are compared with."""
