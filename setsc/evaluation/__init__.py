"""Metrics, comparisons and benchmarks. They see arrays, and never import torch."""
