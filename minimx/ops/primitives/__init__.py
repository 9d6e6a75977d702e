"""The operators that graphs are made of: all that passes, kernels and exporters ever see."""
