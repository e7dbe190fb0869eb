"""From a reply to its outcome."""
