"""The single tree: its defaults, tuning and pruning."""
