"""Replaces a file in one step, so that a reader sees the old content or the new."""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """A new file gets the permissions that the umask allows, and an existing one keeps its own."""
    target = Path(os.path.realpath(path))  # a symbolic link is followed, as by open()
    temporary = target.parent / f".glmkit-{secrets.token_hex(8)}.tmp"
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.filename is not None:  # report the caller's path, and not the temporary one
            raise type(error)(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
