"""Saving answers into a sheet in place. All else in the file stays as it was."""
