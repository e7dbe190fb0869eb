"""What harness finds, applied to a model that someone else runs."""
