"""Backpropagation: the forward and backward pass of each op."""
