"""The nodes of a selection tree. Importing a module registers its types."""

from gemmtune.library.nodes import branches, matching, members, mlp, prediction

__all__ = ["branches", "matching", "members", "mlp", "prediction"]
