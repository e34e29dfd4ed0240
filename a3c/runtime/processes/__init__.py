"""Child processes: starting, watching and restarting them."""
