"""Any battery that Home Assistant exposes as a grid set-point or a battery-power number."""
