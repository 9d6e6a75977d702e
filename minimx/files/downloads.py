"""Fetching a file whole, with a checksum and a progress bar."""

import hashlib
import os
import urllib.parse
import warnings
from typing import Any

from ..base.errors import MXNetError, check, check_argument
from .access import Path, atomic_writer

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES, _TIMEOUT_SECONDS = 1 << 16, 60
_BUSY = 408, 429, 500, 502, 503, 504  # the statuses that are worth another try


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
    _fetch(url, target, sha1_hash, retries, verify_ssl)
    return target


def _fetch(url: str, target: str, sha1_hash: str | None, retries: int, verify_ssl: bool) -> None:
    import urllib3

    counts: dict[str, Any] = dict.fromkeys(("connect", "read", "status", "other"), retries)
    retry = urllib3.Retry(None, redirect=30, status_forcelist=_BUSY, backoff_factor=0.2, **counts)
    try:
        with _connections(url, verify_ssl) as pool:
            while True:
                with pool.request("GET", url, retries=retry, preload_content=False) as response:
                    check(response.status < 300, f"it answers {response.status} {response.reason}")
                    try:
                        return _save(response, target, sha1_hash)
                    except (urllib3.exceptions.HTTPError, _ChecksumError) as error:
                        # urllib3 leaves a streamed body to its reader, so count that try here.
                        retry = response.retries.increment("GET", url, error=error)
                retry.sleep()
    except (urllib3.exceptions.HTTPError, MXNetError, OSError) as error:
        cause = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) else error
        raise MXNetError(f"cannot download {url}: {cause}") from None


def _connections(url: str, verify_ssl: bool) -> Any:
    """A pool that goes through the environment's proxy, which urllib3 does not look for."""
    from urllib.request import getproxies, proxy_bypass

    import urllib3

    address = urllib3.util.parse_url(url)
    proxy = getproxies().get(address.scheme or "http")
    options: dict[str, Any] = {
        "timeout": _TIMEOUT_SECONDS,
        "cert_reqs": "CERT_REQUIRED" if verify_ssl else "CERT_NONE",
    }
    if not proxy or proxy_bypass(address.netloc or ""):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and urllib.parse.unquote(login))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)


class _ChecksumError(MXNetError):
    pass


def _save(response: Any, target: str, sha1_hash: str | None) -> None:
    from tqdm import tqdm

    title, size, digest = os.path.basename(target), response.length_remaining, hashlib.sha1()
    with (
        atomic_writer(target) as file,
        tqdm(desc=title, total=size, unit="B", unit_scale=True, disable=None) as bar,
    ):
        for chunk in response.stream(_CHUNK_BYTES):
            file.write(chunk)
            digest.update(chunk)
            bar.update(len(chunk))
        if sha1_hash and digest.hexdigest() != sha1_hash:
            raise _ChecksumError(f"its SHA-1 is {digest.hexdigest()}, not {sha1_hash}")
