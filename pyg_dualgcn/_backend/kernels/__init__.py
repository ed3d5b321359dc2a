"""All of the package's numba and LLVM. Kernels take NumPy arrays, and trust them."""
