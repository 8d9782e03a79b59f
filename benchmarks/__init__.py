"""Measurements against peers. Run each from the project's root with `python -m`."""
