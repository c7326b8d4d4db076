"""Training on an NVIDIA GPU. PyTorch holds the arrays, and Triton compiles the kernels.

The arithmetic and the constants in this package were measured on hardware. Change them only with a new measurement.
"""
