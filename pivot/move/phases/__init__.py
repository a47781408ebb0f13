"""What each phase of a handover does. `pivot.move.handover` puts them in order."""
