"""Triton kernels. Each function is the work of one program instance, on blocks whose sides are powers of 2."""
