"""Sharing arrays between the devices of a process, and between the processes of a job."""

from .kvstore import KVStore, check_no_compression, create, spread, total, worker_gpu

__all__ = ["KVStore", "check_no_compression", "create", "spread", "total", "worker_gpu"]
