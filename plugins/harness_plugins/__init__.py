"""The built-in plugins. They use only what an outside plugin may."""
