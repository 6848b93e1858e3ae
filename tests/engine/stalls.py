"""Ways to hold a stream back, as commands whose one step is a function of the C library."""

import contextlib
import ctypes

from sampan.engine.codegen import queues
from sampan.engine.codegen.kernels import FIRST_BUFFER
from sampan.engine.runtime.streams import Stream

_libc = ctypes.CDLL(None)
_post = Stream.post  # tests may replace the method


def _call(stream, function, word, keep=None):
    step = (ctypes.c_int64 * 3)(ctypes.cast(function, ctypes.c_void_p).value, word, 1)
    table = (ctypes.c_int64 * FIRST_BUFFER)()
    fields = {queues.STEPS: ctypes.addressof(step), queues.TABLE: ctypes.addressof(table)}
    return _post(stream, {**fields, queues.STEP_COUNT: 1}, (step, table, keep))


def delay(stream, microseconds):
    """Make an engine's stream sleep."""
    return _call(stream, _libc.usleep, microseconds)


@contextlib.contextmanager
def held(stream):
    """A public stream starts none of the work that it is given in this block until its end."""
    mutex = (ctypes.c_int64 * 16)()
    _libc.pthread_mutex_init(mutex, None)
    _libc.pthread_mutex_lock(mutex)
    _call(stream._queue, _libc.pthread_mutex_lock, ctypes.addressof(mutex), mutex)
    try:
        yield
    finally:
        _libc.pthread_mutex_unlock(mutex)
