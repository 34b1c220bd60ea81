"""The score cache, planning and workers."""
