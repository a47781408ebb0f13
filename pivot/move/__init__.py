"""Hands a fleet to another cluster. `handover.py` tells the story, phase by phase."""
