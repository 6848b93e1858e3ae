"""Spellings that Paddle has retired, in terms of the ones that it has kept."""
