"""From a graph to a graph: the gradient and the passes. Nothing here runs."""
