"""Struct types."""

__all__: list[str] = []
