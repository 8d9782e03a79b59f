"""Codes in, answers out: the form in which a model serves."""
