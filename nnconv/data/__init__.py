"""The inputs of a model: read from array and image files, or made up."""
