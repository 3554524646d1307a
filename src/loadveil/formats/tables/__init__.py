"""Load tables and identify their columns."""
