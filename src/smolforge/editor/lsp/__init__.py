"""The language server: inline completion, and one code action."""
