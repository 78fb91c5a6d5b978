"""The batch solvers: sums over shards, and the steps that follow from them."""
