"""One module for each command, under its name. Each returns a result, and prints nothing."""
