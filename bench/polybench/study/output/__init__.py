"""A survey as its readers get it: in the terminal, as JSON and CSV, and as a page."""
