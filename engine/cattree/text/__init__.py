"""Scores of the target that are learned from words and tags."""
