"""Layers that are split across ranks."""
