"""What numba kernels are written with: their decorators, and explicit vectors."""
