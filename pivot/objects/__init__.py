"""Keys, field paths, comparison and masking of Kubernetes objects held as plain dicts."""
