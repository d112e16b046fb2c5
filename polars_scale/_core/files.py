"""Local paths, and writing files and folders that appear whole or not at all."""

import glob
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# `Path` turns "s3://bucket" into "s3:/bucket". A single letter is a Windows drive.
_URL = re.compile(r"[a-z][a-z0-9+.:_-]+:[/\\]", re.IGNORECASE)


def local_path(path: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded, and refuse a URL."""
    # Cloud path objects download their file when asked for a path, so their text is read first.
    if _URL.match(str(path)) or _URL.match(text := os.fspath(path)):
        raise ValueError(
            "expected a local path, got a URL; use a local or mounted folder, "
            "and copy the files to or from there"
        )
    return Path(text).expanduser()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden file beside `path` to fill, and then move that into place."""
    path = path.resolve()
    draft = _draft_of(path)
    try:
        draft.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            _copy_access(path, draft)
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, and then make it `folder`, which is absolute."""
    _check_replaceable(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(folder)
    try:
        draft.mkdir()
        _copy_access(folder, draft)
        yield draft
        # This fails if someone has written there meanwhile.
        with suppress(FileNotFoundError):
            folder.rmdir()
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for abandoned in folder.parent.glob(f".{glob.escape(folder.name)}.{'[0-9a-f]' * 32}.tmp"):
        shutil.rmtree(abandoned, ignore_errors=True)


def _check_replaceable(folder: Path) -> None:
    # No input can then be overwritten, and no file of an earlier run be taken for new.
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty; give a new or empty folder for the output")
    if os.path.ismount(folder) or folder == Path.cwd():
        raise ValueError(
            f"{folder} is a mount point or the working directory, so it cannot be replaced "
            "in one step; give a new folder inside it"
        )


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


def _copy_access(path: Path, draft: Path) -> None:
    """Give the draft the group and mode of what it replaces, if that exists."""
    if not path.exists():
        return
    old = path.stat()
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:
            # The rights of the old group must not pass to another one.
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)
