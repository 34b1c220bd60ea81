"""Documents and label lists, from files as people save them."""
