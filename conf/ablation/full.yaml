# @package _global_
# The model as it is, to sweep beside its ablations.
