"""Questions, photos and prompts, as users bring them."""
