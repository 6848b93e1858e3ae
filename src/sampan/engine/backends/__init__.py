"""The ways to evaluate recorded work: NumPy as the reference, and a back end for each device."""
