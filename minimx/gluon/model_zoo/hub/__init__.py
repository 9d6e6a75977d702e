"""Pretrained image classifiers in timm's format, from huggingface.co or from a folder."""

from .model import Pretrained, load, save
from .preprocessing import Preprocessing

__all__ = ["Preprocessing", "Pretrained", "load", "save"]
