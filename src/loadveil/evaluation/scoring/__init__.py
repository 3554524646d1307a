"""Train attacks on some days and score them on held-out days."""
