"""A real inverter's lag: what it adds to the meter's registers, and how that is masked."""
