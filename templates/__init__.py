"""Jinja templates: a folder for each target, and one for what they share."""
