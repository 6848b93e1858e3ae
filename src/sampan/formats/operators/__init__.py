"""What Paddle 3's operators take and what they mean. Readers and writer share this table."""

from sampan.formats.operators import (
    arithmetic,
    arrays,
    detection,
    losses,
    networks,
    sequences,
    spectra,
)
from sampan.formats.operators.meaning import MEANINGS, Meaning, Slot
