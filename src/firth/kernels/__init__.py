"""Compiled building blocks of the update kernels, including every loop over the columns of a vector.

`windows` turns a job's tokens into context windows, and `negative_sampling` or `huffman` chooses their output rows.
Together these form a `batch`: a list of minibatches. Training on a minibatch is a small matrix product (`tile`), a loss
(`losses`, `triplets`) and a gradient update of the rows of one matrix (`weights`).
"""
