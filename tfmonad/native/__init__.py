"""The runtime in Python's terms: op definitions, shape inference, arrays and connections."""
