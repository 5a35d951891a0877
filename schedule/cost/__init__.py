"""Models that price a choice before it is built."""
