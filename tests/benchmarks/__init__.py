"""Benchmarks. They are programs, not tests: docs/performance.md says how to run them."""
