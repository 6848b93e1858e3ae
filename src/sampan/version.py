"""The Paddle release whose interface Sampan provides, for programs that test for features."""

from __future__ import annotations

from sampan.engine.backends import registry as _registry

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
commit = "0" * 40  # Sampan is built from none of Paddle's commits
with_mkl = "OFF"

# Any GPU passes programs' version checks. "False" and "0" are Paddle's spellings for none.
_has_cuda = _registry.has_cuda()
cuda_version, cudnn_version = ("12.9", "9.9.0") if _has_cuda else ("False", "False")
nccl_version = "0"


def cuda() -> str:
    """The CUDA version, or "False"."""
    return cuda_version


def cudnn() -> str:
    """The cuDNN version, or "False"."""
    return cudnn_version


def nccl() -> str:
    """The NCCL version, or "0"."""
    return nccl_version


def show() -> None:
    """Print the version numbers."""
    for name in ("full_version", "major", "minor", "patch", "rc"):
        print(f"{name}: {globals()[name]}")
    print(f"cuda: {cuda()}\ncudnn: {cudnn()}")
