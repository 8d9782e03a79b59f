"""Parsers of the ways in which numbers, dates and durations are written as text."""
