"""A custom layer, and an example of a test suite for it."""
