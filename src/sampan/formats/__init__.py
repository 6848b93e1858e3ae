"""Paddle's model files. This package is private; `jit`, `static` and `inference` front it.

Both formats are read into one description, a `Model`, whose operators have Paddle 3's names.
`building` makes a `Program` of a model, and `exporting` makes a model of a `Program`.
"""
