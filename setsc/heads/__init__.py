"""Scores to probabilities, and probabilities to label sets. Arrays only: no torch."""
