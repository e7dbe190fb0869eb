"""Policies that refuse only when they should: finding, storing and running them."""
