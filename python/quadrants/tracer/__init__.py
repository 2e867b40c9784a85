"""Walks a kernel's syntax tree, evaluates what is static, and hands the rest to the native builder."""
