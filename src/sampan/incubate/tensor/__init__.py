"""Offloading tensors to the host, which Sampan lacks."""
