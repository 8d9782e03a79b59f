"""How each kind of column is recognised and read."""
