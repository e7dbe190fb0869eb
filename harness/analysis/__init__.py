"""From scored replies to numbers with intervals."""
