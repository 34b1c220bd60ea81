"""Asking a model on the user's own server."""
