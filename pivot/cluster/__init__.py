"""Opens the clusters of an operation, takes its Leases there, and reads them."""
