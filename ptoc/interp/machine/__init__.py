"""The state of the cores: values, memories, batches, flags and locks."""
