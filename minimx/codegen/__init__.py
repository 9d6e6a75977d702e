"""From a group of nodes to one loop, and from that loop to a device's code."""
