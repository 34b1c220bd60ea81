"""Features that are learned from the dev texts, and from a scorer's hidden states."""
