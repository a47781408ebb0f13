"""Which objects belong together, which of them go, and why."""
