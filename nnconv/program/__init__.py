"""A converted model as a plain value, and its file."""
