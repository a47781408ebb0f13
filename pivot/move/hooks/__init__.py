"""Hooks: `calling.py` calls one, and `running.py` sees those of a run through."""
