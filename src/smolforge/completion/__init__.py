"""Code completion that knows the project."""
