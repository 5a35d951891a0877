"""A benchmark of generated loop nests, each timed against its input. See docs/guide/nests.md."""
