"""Which language model writes the best GPU kernels, and at what cost."""
