"""The sheets on which people answer: written, edited in place, and read back as a data set."""
