"""MXNet's named operators, written in primitives."""
