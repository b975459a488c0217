# These are only for the type checkers, so they must not be imported for doctests.
collect_ignore = ["accepted.py", "rejected.py"]
