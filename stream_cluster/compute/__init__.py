"""How loops run: arrays, kernels and workers."""
