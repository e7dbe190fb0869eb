"""Readers of English: what a question asks, and what a reply finally says to it."""
