"""Reverse-mode differentiation: one backward sweep over a table of rules."""
