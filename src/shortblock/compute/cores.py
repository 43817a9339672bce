"""How many cores a run may use."""

import os

# What SLURM, Grid Engine, PBS and LSF set for a job.
_ALLOTMENTS = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def allotted_cores() -> int:
    """The least of this process's affinity and what a scheduler allots."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = [int(text) for name in _ALLOTMENTS if (text := os.environ.get(name, "")).isdecimal()]
    return max(min([usable or 1, *given]), 1)
