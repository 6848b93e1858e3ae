"""NVIDIA GPUs: from the compiler's fused loops to PTX and cuBLAS calls, and from those to runs."""
