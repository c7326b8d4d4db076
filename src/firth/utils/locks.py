"""Inter-process file locks. The operating system releases a lock when its process dies, so none goes stale.

The filelock package is not used because importing it takes longer than saving a small model.
"""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Try to lock `path` without blocking, and yield whether that succeeded. The holder deletes the file on exit."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    is_acquired = False
    try:
        # With st_nlink == 0 the previous holder has just deleted the file, and locking it excludes no other process.
        is_acquired = _lock_descriptor(descriptor) and os.fstat(descriptor).st_nlink > 0
        yield is_acquired
    finally:
        # Windows cannot delete an open file. Elsewhere, closing before deleting would allow a second holder.
        if sys.platform == "win32":
            os.close(descriptor)
        if is_acquired:
            with suppress(OSError):
                path.unlink()
        if sys.platform != "win32":
            os.close(descriptor)


def _lock_descriptor(descriptor: int) -> bool:
    """Return False only if another holder has the lock. Some network file systems have no locks: that is success."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
