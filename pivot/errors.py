"""The errors that reach a user. Each names its cause and its remedy, and has an exit code."""


class PivotError(Exception):
    """A run stopped part way. The remedy says what to run next."""

    exit_code = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class UsageError(PivotError):
    """A flag, a kubeconfig or another input is wrong."""

    exit_code = 2


class RefusedError(PivotError):
    """pivot declined to act, and changed nothing."""

    exit_code = 3
