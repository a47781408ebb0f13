"""The directory of `clusterctl move --to-directory` and `--from-directory`."""

from pivot.snapshots.directory_layout import shown
from pivot.snapshots.directory_reader import Skipped, read_directory
from pivot.snapshots.directory_writer import Written, check_writable, write_directory

__all__ = ["Skipped", "Written", "check_writable", "read_directory", "shown", "write_directory"]
