"""Metrics, shares and findings, as tables, JSON and pages."""
