"""Away mode: make an empty home's meter look as it does with people in."""
