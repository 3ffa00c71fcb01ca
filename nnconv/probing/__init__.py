"""Learn a driver's profile from what its device says to small generated models."""
