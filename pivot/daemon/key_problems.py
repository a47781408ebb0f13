"""Says which key of the daemon's file an error is about, so that its line can be shown."""

from collections.abc import Iterator
from contextlib import contextmanager

from pivot.errors import OptionError, PivotError, UsageError

# Every other key is its flag's name with underscores.
_KEYS = {
    "n": "namespaces",
    "namespace": "namespaces",
    "cluster": "clusters",
    "patch": "patches",
    "provider_file": "provider_files",
    "recipient": "recipients",
    "identity": "identities",
    "kubeconfig": "from",
    "to_kubeconfig": "to",
    "tinkerbell_kubeconfig": "tinkerbell",
}


def key_of(flag: str) -> str:
    name = flag.lstrip("-").replace("-", "_")
    return _KEYS.get(name, name)


class KeyProblem(UsageError):
    """Names the key at fault, in the mapping that is being read."""

    def __init__(self, key: str, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.key = key


@contextmanager
def about(key: str = "") -> Iterator[None]:
    """An error about an option knows its key by itself."""
    try:
        yield
    except KeyProblem:
        raise
    except OptionError as error:
        cause, remedy = error.worded(lambda flag: f"`{key_of(flag)}`")
        raise KeyProblem(key or key_of(error.option), error.problem or cause, remedy) from None
    except PivotError as error:
        raise KeyProblem(key, error.cause, error.remedy) from None
