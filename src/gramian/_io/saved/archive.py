"""The container of a saved result: an uncompressed zip of a JSON header and ``.npy`` arrays."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

VERSION = 1
_HEADER = "gramian.json"
_OURS = b"PK\x03\x04", _HEADER.encode()


class Unreadable(ValueError):
    """The message completes "cannot load FILE: ..."."""


def write(path: Path, content: object, arrays: dict[str, np.ndarray]) -> None:
    header = {"version": VERSION, "content": content}
    with zipfile.ZipFile(path, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal results give equal files.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(file: BinaryIO) -> tuple[object, dict[str, np.ndarray]]:
    """The content and the arrays by name. They take no more memory than the file's size."""
    start, size = file.read(64), file.seek(0, io.SEEK_END)
    foreign = Unreadable("it was not written by gm.save" if size else "it is empty")
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if _HEADER not in archive.namelist():
                raise foreign
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise Unreadable("it has been compressed again: use the file that gm.save wrote")
            if sum(member.file_size for member in members) > size:
                raise ValueError("it claims more data than it holds")
            content = _content(json.loads(archive.read(_HEADER)))
            names = [member.filename for member in members if member.filename != _HEADER]
            return content, {name.removesuffix(".npy"): _array(archive, name) for name in names}
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # zipfile, json and NumPy each fail in many ways on damaged bytes
        if not (start.startswith(_OURS[0]) and _OURS[1] in start):
            raise foreign from None
        raise Unreadable(f"it is damaged or cut short ({error!s:.200})") from None


def _content(header: dict[str, object]) -> object:
    version = header["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise Unreadable(
            f"it has format version {version}, and this gramian reads up to {VERSION}: upgrade it"
        )
    return header["content"]


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype.kind not in "biuf":
            raise ValueError(f"{name!r} holds {dtype} values, not numbers")
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name!r} claims the shape {shape}, which is not what it holds")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
