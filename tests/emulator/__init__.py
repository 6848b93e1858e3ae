"""An emulated NVIDIA driver, cuBLAS and NCCL, for machines without a GPU.

`python -m emulator ARGUMENT ...` is `python ARGUMENT ...` with two emulated GPUs, in its child
processes too. They stand behind real shared libraries, so neither Sampan nor NVIDIA's bindings can
tell. Afterwards `ptxas` assembles every kernel that was loaded. Nothing here imports Sampan.

EMULATED_GPUS lists compute capabilities ("8.0,9.0"), and EMULATED_DRIVER is a version (12090).
"""
