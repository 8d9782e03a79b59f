"""Decision trees for raw categorical data."""
