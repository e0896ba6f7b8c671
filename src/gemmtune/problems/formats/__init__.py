"""One reader per workload format, chosen by a file's content."""

from gemmtune.problems.formats.table import read_table as read_file

__all__ = ["read_file"]
