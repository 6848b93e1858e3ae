"""From a `Program` to a model: each operator becomes some of Paddle 3's."""

from sampan.formats.exporting import (
    arithmetic,
    arrays,
    detection,
    indexing,
    losses,
    networks,
    patches,
    spectra,
)
from sampan.formats.exporting.programs import export_program
