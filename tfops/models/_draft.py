"""Replaces the files of an export so that no failure or interruption costs the earlier ones."""

import contextlib
import fcntl
import os
import uuid
import warnings
from collections.abc import Iterator

import tensorflow as tf

gfile = tf.io.gfile


@contextlib.contextmanager
def draft_for(folder: str, marker: str) -> Iterator[str]:
    """Gives an empty folder to write in, whose files then move into `folder`, all or none.

    `marker` is the file that a reader opens first. It leaves first and arrives last, so it never
    stands beside another export's files.
    """
    created = not gfile.exists(folder)
    # Inside the folder, since its parent may be read-only or on another file system.
    scratch = gfile.join(folder, f".draft-{uuid.uuid4().hex}")
    new, old = gfile.join(scratch, "new"), gfile.join(scratch, "old")
    replaced = False
    try:
        gfile.makedirs(new)
        yield new
        names = sorted(_files(new), key=lambda name: name == marker)
        with _locked(folder):
            _replace(names, folder, new, old)
            replaced = True
    finally:
        if not replaced and _files(old):
            warnings.warn(f"the files of the earlier export are in {old}", stacklevel=1)
        elif gfile.exists(scratch):
            gfile.rmtree(scratch)
        if created and not replaced:
            # This refuses a folder that another export has written in meanwhile.
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def _replace(names: list[str], folder: str, new: str, old: str) -> None:
    for name in names:
        if gfile.isdir(path := gfile.join(folder, name)):
            raise ValueError(f"the export has a file to write at {path}, which is a folder")
    if len(names) == 1:
        _move(names[0], new, folder)  # One move cannot stop halfway.
        return
    try:
        for name in reversed(names):
            _move(name, folder, old)
        for name in names:
            _move(name, new, folder)
    except BaseException:
        # Ctrl-C can land on either side of a move, so only the files can tell which were made.
        for name in reversed(names):
            if not gfile.exists(gfile.join(new, name)):
                _move(name, folder, new)
        for name in names:
            _move(name, old, folder)
        raise


def _move(name: str, source: str, destination: str) -> None:
    """Moves the file `name`, if `source` has it."""
    here, there = gfile.join(source, name), gfile.join(destination, name)
    if gfile.exists(here):
        gfile.makedirs(os.path.dirname(there))
        gfile.rename(here, there, overwrite=True)


def _files(folder: str) -> list[str]:
    """Their paths within `folder`, which need not exist."""
    names = []
    for entry in gfile.listdir(folder) if gfile.exists(folder) else []:
        name = entry.rstrip("/")
        if gfile.isdir(path := gfile.join(folder, name)):
            names += [gfile.join(name, inner) for inner in _files(path)]
        else:
            names.append(name)
    return names


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Makes exports take turns to move their files, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
