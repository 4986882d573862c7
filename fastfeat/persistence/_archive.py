"""The file: a ZIP archive of one JSON description and its arrays."""

import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from numpy.lib import format as npy_format
from numpy.typing import NDArray

import fastfeat
from fastfeat.io._atomic import atomic_file, writable_path
from fastfeat.persistence._values import Decoder, Encoder

FORMAT = 1
_DESCRIPTION = "fastfeat.json"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, a pipeline or a summary, fitted or not, to one file, which appears only when complete.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.save(ff.Moments().update([[1], [3]]), "moments.ff")
    >>> ff.load("moments.ff").update([[8]]).mean
    array([4.])
    """
    encoder = Encoder()
    versions = {"format": FORMAT, "fastfeat": fastfeat.__version__, "scikit-learn": sklearn.__version__}
    description = versions | {"model": encoder.encode(model)}
    with atomic_file(writable_path(path, "path")) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_DESCRIPTION, json.dumps(description, allow_nan=False))
            for number, array in enumerate(encoder.arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    npy_format.write_array(member, array, (2, 0), allow_pickle=False)
        file.flush()
        os.fsync(file.fileno())


def load(path: str | os.PathLike[str]) -> Any:
    """Return what `save` wrote. Nothing in the file is run, and nothing is unpickled.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.save(ff.PCA(3), "pca.ff")
    >>> ff.load("pca.ff")
    PCA(n_components=3)
    """
    description: Any = None
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members, size = archive.infolist(), os.fstat(file.fileno()).st_size
                if any(m.compress_type for m in members) or sum(m.file_size for m in members) > size:
                    raise ValueError("its parts are compressed, or larger than the file")
                description = json.loads(archive.read(_DESCRIPTION))
                if description["format"] == FORMAT:
                    return Decoder(lambda number: _read_array(archive, number)).decode(description["model"])
                newer = description["format"] > FORMAT
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # whatever a damaged byte leads to
            raise ValueError(
                f"{path} is damaged, or was not written by fastfeat.save{_version_hint(description)}: {error}"
            ) from error
    raise ValueError(
        f"{path} has format {description['format']}, from fastfeat {description.get('fastfeat')}; this version reads "
        f"format {FORMAT}.{' Upgrade fastfeat.' * newer}"
    )


def _version_hint(description: Any) -> str:
    """scikit-learn changes the state of its own models, such as trees, between versions."""
    if not isinstance(description, dict) or "'sklearn." not in str(description):
        return ""
    if (saved := description.get("scikit-learn", "of another version")) == sklearn.__version__:
        return ""
    return f", or holds a model that needs scikit-learn {saved} rather than {sklearn.__version__}"


def _read_array(archive: zipfile.ZipFile, number: int) -> NDArray[Any]:
    info = archive.getinfo(f"{number}.npy")
    with archive.open(info) as member:
        npy_format.read_magic(member)
        shape, _, dtype = npy_format.read_array_header_2_0(member)
        if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:  # before any memory is taken
            raise ValueError(f"array {number} is not of its stated size")
        member.seek(0)
        array = npy_format.read_array(member, allow_pickle=False)
    return np.require(array, array.dtype.newbyteorder("="))
