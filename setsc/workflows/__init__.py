"""What the commands and the Python API share: one function for each task."""
