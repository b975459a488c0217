"""Layers, losses, convolutions and attention."""
