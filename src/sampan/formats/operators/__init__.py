"""What Paddle 3's operators take and what they mean. Readers and writer share this table."""

from sampan.formats.operators import arithmetic, arrays, detection, networks, sequences
from sampan.formats.operators.meaning import MEANINGS, Meaning, Slot
