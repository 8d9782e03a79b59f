"""The HTTP routes, one file a resource, and what they share."""
