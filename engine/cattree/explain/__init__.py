"""Why a model answers as it does: contributions, paths, and trees as data, text and pictures."""
