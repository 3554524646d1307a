"""Convert a table's date and time columns to UTC instants."""
