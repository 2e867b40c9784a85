"""The user-facing side of the language."""
