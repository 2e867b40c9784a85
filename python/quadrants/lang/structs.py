"""Struct types and values."""

__all__: list[str] = []
