"""The old names of `training.trainer`, until `designs.matched` has moved."""

from shortblock.training.trainer import Task, Trainer

Design = Trainer
__all__ = ["Design", "Task"]
