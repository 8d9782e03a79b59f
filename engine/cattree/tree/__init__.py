"""The grower's kernels, and the arrays that hold trees. Both learners use them."""
