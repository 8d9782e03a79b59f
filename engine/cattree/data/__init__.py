"""Raw values -> schema -> codes: one set of rules for every source, in training and prediction."""
