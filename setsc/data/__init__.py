"""Documents and labels in, predictions out."""
