"""Rows, columns, data frames and JSON text, each seen as a table of named columns."""
