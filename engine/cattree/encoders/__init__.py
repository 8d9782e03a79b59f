"""Target statistics and counts of categories and of their combinations."""
