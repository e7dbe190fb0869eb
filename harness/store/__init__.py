"""A run's folder: writing it safely, and reading it back."""
