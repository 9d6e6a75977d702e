"""Running operators as they are called: arrays, the tape, and dispatch."""
