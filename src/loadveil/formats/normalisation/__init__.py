"""Convert timestamped values to a trace on a regular grid."""
