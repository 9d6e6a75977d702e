"""From a graph to launches: the order, the kernels, the memory and the replay."""
