"""The experiments of Koo, Lin and Bagchi (2017), sections VII and VIII."""
