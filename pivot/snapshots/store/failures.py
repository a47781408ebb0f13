"""The ways in which a store or an archive lets a command down."""

from pivot.errors import RefusedError


class DamagedError(RefusedError):
    """An archive is truncated, altered or past a limit. The cause is a clause about it."""


class StoreError(RefusedError):
    """A store could not be read or written."""


class StoreDeniedError(StoreError):
    """The credentials lack a permission."""


class StoreFullError(StoreError):
    """There is no room for a write."""
