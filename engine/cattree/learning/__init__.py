"""What both learners share: the problem, its folds, and the table that trees are grown on."""
