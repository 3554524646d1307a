"""The battery, its simulator, and one module per controller."""
