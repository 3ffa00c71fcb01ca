"""Runs a `Program` through NNAPI's calls, on a library or on the bundled executor."""
