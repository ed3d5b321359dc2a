"""Counting, selecting and mirroring PPMI rows."""
