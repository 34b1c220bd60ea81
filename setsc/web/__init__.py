"""The two servers: the labelling page, and the service."""
