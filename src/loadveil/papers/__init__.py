"""The experiments of the two papers that Loadveil implements."""
