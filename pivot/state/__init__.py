"""What pivot stores in a cluster: journals, epochs and standby records."""
