"""A student with no attention: a table of word pieces. Only training.py imports torch."""
