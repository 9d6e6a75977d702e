"""From a Graph to work on a device: gradients, kernel choice, memory, and replay."""
