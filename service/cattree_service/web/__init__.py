"""Pages for people: the index, each version's report, and the API's reference."""
