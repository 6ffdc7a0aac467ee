"""Finds this process's rank, and the world size, in a distributed job."""

import os
import warnings
from collections import Counter

import torch.distributed

from dataprep_assets.errors import LoaderError

# The innermost launcher comes first, since torchrun and mpirun may both run under SLURM.
_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]
_opened: Counter[str] = Counter()
"""How often this process has opened each path. The ranks' n-th loaders belong together."""


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Return the rank and world size: as given, or else from a launcher, or else 0 and 1."""
    if world_size == 1 and rank is None:
        rank = 0
    if rank is None or world_size is None:
        launched = _from_launcher()
        if not launched and (rank or world_size):
            raise LoaderError("Give both rank and world_size: no launcher has set the other.")
        launched = launched or (0, 1)
        rank = launched[0] if rank is None else rank
        world_size = launched[1] if world_size is None else world_size
    if not 0 <= rank < world_size:
        raise LoaderError(f"rank {rank} is not one of world_size {world_size}, counting from 0.")
    return rank, world_size


def _from_launcher() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    for rank, size in _VARIABLES:
        if os.getenv(rank) and os.getenv(size):
            in_script = os.getenv("SLURM_JOB_ID") and not os.getenv("SLURM_STEP_ID")
            if size == "SLURM_NTASKS" and in_script and os.environ[size] != "1":
                warnings.warn(
                    f"SLURM_NTASKS is {os.environ[size]}, but srun did not start this process. It "
                    "reads only one rank's share. If it is the only one, give world_size=1.",
                    stacklevel=5,
                )
            return int(os.environ[rank]), int(os.environ[size])
    return None


def group_size() -> int:
    """Return the size of the process group, or 1 without one."""
    in_group = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_world_size() if in_group else 1


def first_to_open(path: str, identity: str, world_size: int) -> str:
    """Return the identity of the data that the first rank of the process group found at a path.

    This is not a collective call, so it does not wait for ranks that open no loader.
    """
    if world_size == 1 or group_size() == 1:
        return identity
    _opened[path] += 1
    key = f"dataprep/{os.getenv('TORCHELASTIC_RESTART_COUNT')}/{_opened[path]}/{path}"
    store = torch.distributed.distributed_c10d._get_default_store()
    return bytes(store.compare_set(key, "", identity)).decode()
