"""The random numbers of data augmentation, which must not depend on who makes a sample.

A loader gives each sample a key, from the seed, the epoch and the sample's position. While the
sample is made, our transforms draw from that key, in whichever worker they run.
"""

import random
import threading
from typing import Any

# `mx.random.seed` restarts both. They are two generators because workers draw from their own copy
# of `transforms`: with one, the seeds of the epochs would depend on whether there are workers.
epochs = random.Random()
transforms = random.Random()


class _Sample(threading.local):
    key: int | None = None
    tokens: dict[int, int]


_sample = _Sample()


def seed(value: int) -> None:
    epochs.seed(f"epochs {value}")
    transforms.seed(f"transforms {value}")


def read_sample(dataset: Any, index: Any, key: int) -> Any:
    """`dataset[index]`, with our transforms drawing from the key."""
    outer = _sample.key, getattr(_sample, "tokens", {})
    _sample.key, _sample.tokens = key, {}
    try:
        return dataset[index]
    finally:
        _sample.key, _sample.tokens = outer


def is_in_loader() -> bool:
    return _sample.key is not None


def generator(source: Any) -> Any:
    """What one call of a transform draws from: `source` itself, outside a loader.

    Data sets transform an image and its mask alike by seeding `source` before each:

        random.seed(s); image = crop(image); random.seed(s); mask = crop(mask)

    So each call takes a token from `source`, and calls with equal tokens get equal draws. Only
    the order in which a sample's tokens first appear counts, and not their values.
    """
    if _sample.key is None:
        return source
    ordinal = _sample.tokens.setdefault(source.getrandbits(64), len(_sample.tokens))
    return random.Random(_sample.key << 16 | ordinal)
