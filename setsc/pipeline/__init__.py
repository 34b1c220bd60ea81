"""The steps that workflows share, from settings to label sets."""
