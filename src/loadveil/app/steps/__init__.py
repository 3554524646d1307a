"""The four steps. Each turns a form into library calls, and their result into report blocks."""
