"""Update kernels: one module per way of training on a minibatch. Each says when it applies and estimates its cost."""
