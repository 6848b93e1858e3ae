"""The race checker's tests, but for those that need the CPU's streams."""

from engine.test_races import *

del test_all_of_this_on_virtual_gpus
del test_the_verdict_is_the_same_whether_the_work_is_over_or_not_begun
