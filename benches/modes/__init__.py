"""Benchmarks of `execute` and of live views."""
