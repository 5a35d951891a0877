"""The CPU's cost model, which prices any schedule tree as a formula in the sizes. Start at `model.py`."""
