"""Growing, pruning and walking trees. Boosting shares all of it."""
