"""Optimizers, as values that compose."""
