"""Image files as tensors."""

from __future__ import annotations

import io
import os

import numpy as np

from sampan.engine.eager.inplace import upload_beside
from sampan.engine.eager.tensor import Tensor, host_array, upload
from sampan.engine.ir.dtypes import uint8
from sampan.engine.ir.types import UNKNOWN
from sampan.tensor.misuse import clarified
from sampan.vision.ops._declared import declared, of

_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """A file's bytes, as a vector of uint8."""
    return upload(np.fromfile(filename, "uint8"))


@clarified
@declared(lambda a: of(uint8, UNKNOWN, UNKNOWN, UNKNOWN))
def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The bytes of a JPEG file as a uint8 image with channels first."""
    from PIL import Image

    if mode not in _MODES:
        raise ValueError(f"decode_jpeg: mode must be one of {list(_MODES)}, not {mode!r}")
    data = io.BytesIO(host_array(x).tobytes())
    try:
        with Image.open(data, formats=["JPEG"]) as image:
            pixels = np.atleast_3d(np.asarray(image.convert(_MODES[mode])))
    except OSError as error:
        raise ValueError(f"decode_jpeg: these bytes are not a whole JPEG image: {error}") from None
    return upload_beside(x, pixels.transpose(2, 0, 1))
