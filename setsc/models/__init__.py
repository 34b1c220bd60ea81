"""The transformer, checkpoint and tokenizer loading, and devices."""
