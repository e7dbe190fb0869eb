"""`harness compare`: pairs two runs on the same items, and finds what got worse."""
