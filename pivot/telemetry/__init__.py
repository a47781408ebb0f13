"""What pivot tells the systems that watch it: Prometheus metrics and JSON logs."""
