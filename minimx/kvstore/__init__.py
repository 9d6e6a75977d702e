"""Sharing arrays between the devices of a process, and between the processes of a job."""

from .base import KVStoreBase, TestStore
from .kvstore import KVStore, create, worker_gpu

__all__ = ["KVStore", "KVStoreBase", "TestStore", "create", "worker_gpu"]
