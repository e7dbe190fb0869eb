"""Takes a model through its requests, across restarts and ranks."""
