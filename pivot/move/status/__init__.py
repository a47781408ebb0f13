"""`pivot status`: the runs, the standbys, and who manages each Cluster."""
