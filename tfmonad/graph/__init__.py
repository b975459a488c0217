"""The pure graph: tensors, nodes, the state that holds them, and their serialized form."""
