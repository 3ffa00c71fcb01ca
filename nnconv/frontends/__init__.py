"""From a model's file to the IR."""
