"""Objects kept outside a cluster."""
