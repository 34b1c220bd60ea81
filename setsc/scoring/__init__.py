"""Documents and labels to raw scores."""
