"""Files in TensorFlow's own formats: records, events, checkpoints and SavedModels."""
