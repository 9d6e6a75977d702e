"""Finding a model's files: in a folder, or else on the hub, whose client keeps a cache."""

import logging
import os
import re

from ....base.errors import MXNetError, check, import_extra, printable
from ....files.access import Path

CONFIG, WEIGHTS = "config.json", "model.safetensors"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_LACKS = {
    CONFIG: f"it has no {CONFIG}",
    WEIGHTS: f"it has no {WEIGHTS} (pickles, such as pytorch_model.bin, are never read)",
}


def find_file(model: Path, filename: str) -> str:
    if os.path.isdir(model):
        path = os.path.join(model, filename)
        check(os.path.isfile(path), _LACKS[filename])
        return path
    check(
        isinstance(model, str) and _HUB_NAME.fullmatch(model),
        "it is neither a folder nor a hub name such as timm/resnet50.a1_in1k",
    )
    return _download(str(model), filename)


def _download(name: str, filename: str) -> str:
    client = import_extra("huggingface_hub", "hub")
    errors = import_extra("huggingface_hub.errors", "hub")
    log = logging.getLogger("huggingface_hub")
    level = log.level
    try:
        log.setLevel(logging.ERROR)  # it would warn twice at each retry, and bury the cause
        return str(client.hf_hub_download(name, filename))
    except errors.GatedRepoError:
        cause = "it is gated: accept its terms on the hub, and set HF_TOKEN"
    except errors.RepositoryNotFoundError:
        cause = "there is no such folder, and no such model on the hub (or it is private)"
    except errors.LocalEntryNotFoundError as error:
        reason = _first_line(error.__cause__ or error)
        cause = f"{filename} is not in the cache, and the hub did not give it: {reason}"
    except errors.EntryNotFoundError:
        cause = _LACKS[filename]
    except Exception as error:  # those of its HTTP library, which differs between its versions
        cause = f"the download of {filename} failed: {_first_line(error)}"
    finally:
        log.setLevel(level)
    raise MXNetError(cause)


def _first_line(error: BaseException) -> str:
    return printable(str(error).strip().partition("\n")[0] or type(error).__name__)
