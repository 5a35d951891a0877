"""Run a file and its translation side by side, and compare what they compute. Start at `check.py`."""
