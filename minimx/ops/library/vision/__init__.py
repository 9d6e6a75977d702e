"""Operators on images, feature maps and boxes."""
