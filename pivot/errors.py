"""The errors that reach a user. Each names its cause and its remedy, and has an exit code."""

from collections.abc import Callable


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


class OptionError(UsageError):
    """An option is wrong. The command line calls it by its flag, and the daemon by its key.

    In the two templates, `{0}` and `{1}` stand for the `flags`, and names for the `values`.
    """

    def __init__(self, cause: str, remedy: str, *flags: str, **values: object) -> None:
        self.option = flags[0]
        self._templates, self._flags, self._values = (cause, remedy), flags, values
        # The cause without the option's name, for where that is shown anyway.
        self.problem = ""
        super().__init__(*self.worded(str))

    @classmethod
    def wrong_value(cls, flag: str, error: PivotError) -> "OptionError":
        wrong = cls("{0}: {why}", "{fix}", flag, why=error.cause, fix=error.remedy)
        wrong.problem = error.cause
        return wrong

    def worded(self, name: Callable[[str], str]) -> tuple[str, str]:
        """The cause and the remedy, with each flag called what `name` makes of it."""
        names = [name(flag) for flag in self._flags]
        cause, remedy = (each.format(*names, **self._values) for each in self._templates)
        return cause, remedy
