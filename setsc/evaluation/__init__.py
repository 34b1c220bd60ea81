"""Metrics, benchmarks and reports. Arrays only: no torch."""
