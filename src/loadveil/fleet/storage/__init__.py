"""Find the homes in a source and name their output files."""
