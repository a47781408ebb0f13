"""The flags with which a move takes a snapshot first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter

from pivot.api.destination import PRIVATE_KEY, Destination
from pivot.cli.flags import BEHAVIOUR
from pivot.errors import UsageError

Recipients = Annotated[list[str], Parameter(metavar="KEY")]


@Parameter(name="*", group=BEHAVIOUR)
@dataclass(frozen=True, kw_only=True)
class BackupFlags:
    backup_to: Annotated[str | None, Parameter(metavar="STORE")] = None
    """Before the first write, take a snapshot into this directory or S3 URL."""
    recipient: Recipients = field(default_factory=list)
    """With --backup-to: encrypt to this public key, or to those in this file. Repeatable."""
    no_encryption: bool = False
    """With --backup-to: store the Secrets in the clear."""

    def destination(self, *, live_move: bool) -> Destination | None:
        if self == BackupFlags():
            return None
        if not self.backup_to:
            raise UsageError("No store is given for the backup.", "Give --backup-to STORE.")
        if not live_move:
            raise UsageError(
                "--backup-to is for a move between two clusters.", "Use `pivot snapshot`."
            )
        return Destination(
            store=self.backup_to, recipients=tuple(self.recipient), no_encryption=self.no_encryption
        )


def refuse_private_keys(words: Sequence[str]) -> None:
    """Comes before parsing, whose errors quote words, as after an unquoted $(cat key.txt)."""
    if PRIVATE_KEY.search(" ".join(words)):
        raise UsageError(
            "The command line holds a private key.",
            "--recipient takes its public key (`age-keygen -y FILE`), and --identity its file.",
        )
