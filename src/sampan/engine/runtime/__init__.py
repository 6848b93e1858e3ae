"""Buffers, the thread pool, the kernel cache and plan replay."""
