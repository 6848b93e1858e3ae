"""The Paddle release whose interface Sampan provides, for programs that test for features."""

from __future__ import annotations

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
commit = "0" * 40  # Sampan is built from none of Paddle's commits
with_mkl = "OFF"
cuda_version = cudnn_version = "False"  # Paddle's spelling for a build without them


def cuda() -> str:
    """The CUDA version, or "False"."""
    return cuda_version


def cudnn() -> str:
    """The cuDNN version, or "False"."""
    return cudnn_version


def show() -> None:
    """Print the version numbers."""
    for name in ("full_version", "major", "minor", "patch", "rc"):
        print(f"{name}: {globals()[name]}")
    print(f"cuda: {cuda()}\ncudnn: {cudnn()}")
