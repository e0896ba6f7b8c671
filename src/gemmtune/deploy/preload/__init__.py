"""cuBLASLt has no override file, so this route brings one: a table, and a library for LD_PRELOAD."""

from gemmtune.deploy.preload.writer import write_preload

__all__ = ["write_preload"]
