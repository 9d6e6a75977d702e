"""Fetching a file whole, with a checksum and a progress bar."""

import hashlib
import os
import ssl
import urllib.error
import urllib.request
import warnings
from http.client import HTTPException

from ..base.errors import MXNetError, check_argument
from .access import Path, atomic_writer

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES, _TIMEOUT_SECONDS = 1 << 16, 60


def repository_url(path: str = "") -> str:
    """A file of MXNet's repository, or of the mirror that MXNET_GLUON_REPO names."""
    return f"{os.environ.get('MXNET_GLUON_REPO', _REPOSITORY).rstrip('/')}/{path}"


def check_sha1(filename: Path, sha1_hash: str) -> bool:
    """Whether a file's SHA-1 is this one."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash


def download(
    url: str,
    path: Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Fetch a URL to a file or into a folder, and return the file's path.

    A file that is there already is kept, unless it has the wrong SHA-1 or `overwrite` is set.
    """
    name = url.rpartition("/")[2]
    target = os.path.expanduser(path) if path is not None else name
    target = os.path.join(target, name) if os.path.isdir(target) else target
    check_argument(os.path.basename(target), f"{url} names no file: give a path")
    check_argument(retries >= 0, "retries must not be negative")
    if (
        os.path.exists(target)
        and not overwrite
        and (not sha1_hash or check_sha1(target, sha1_hash))
    ):
        return target
    os.makedirs(os.path.dirname(os.path.abspath(target)), exist_ok=True)
    if not verify_ssl:
        warnings.warn(f"the certificate of {url} is not being verified", stacklevel=2)
    for left in range(retries, -1, -1):
        try:
            _fetch(url, target, sha1_hash, verify_ssl)
            break
        except (OSError, HTTPException, MXNetError) as error:
            is_final = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if is_final or not left:
                raise MXNetError(f"cannot download {url}: {error}") from None
    return target


def _fetch(url: str, target: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    from tqdm import tqdm

    context = None if verify_ssl else ssl._create_unverified_context()
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS, context=context) as response,
        atomic_writer(target) as file,
    ):
        size, digest = int(response.headers.get("Content-Length", 0)), hashlib.sha1()
        title = os.path.basename(target)
        with tqdm(desc=title, total=size or None, unit="B", unit_scale=True, disable=None) as bar:
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                digest.update(chunk)
                bar.update(len(chunk))
        if file.tell() < size:
            raise MXNetError(f"it ended after {file.tell():,} of {size:,} bytes")
        if sha1_hash and digest.hexdigest() != sha1_hash:
            raise MXNetError(f"its SHA-1 is {digest.hexdigest()}, not {sha1_hash}")
