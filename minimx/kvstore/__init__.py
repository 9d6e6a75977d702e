"""Sharing arrays between the devices of a process, and between the processes of a job."""

from .kvstore import KVStore, create, worker_gpu

__all__ = ["KVStore", "create", "worker_gpu"]
