"""Non-intrusive load monitoring: each appliance's power, from the mains alone."""
