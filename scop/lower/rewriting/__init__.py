"""Rewrite a nest's syntax tree into the small part of C that lowering reads. Start at `pipeline.py`."""
