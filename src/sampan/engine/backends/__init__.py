"""The ways to evaluate recorded work: NumPy as the reference, and generated CPU code."""
