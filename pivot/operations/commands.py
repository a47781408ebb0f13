"""The words of a command that pivot prints for the user to run."""

import shlex

from pivot.kube.access import Access
from pivot.operations.options import STATE_NAMESPACE, Clusters


def cluster_flags(clusters: Clusters) -> list[str]:
    """The flags that name these clusters. Each word is quoted for a shell already."""
    words = _access_flags("--kubeconfig", clusters.source)
    if clusters.target:
        words += _access_flags("--to-kubeconfig", clusters.target)
    for name, access in clusters.third.items():
        words += _access_flags(f"--{name}-kubeconfig", access)
    if clusters.state_namespace != STATE_NAMESPACE:
        words += ["--state-namespace", clusters.state_namespace]
    return [shlex.quote(word) for word in words]


def _access_flags(flag: str, access: Access) -> list[str]:
    given = {flag: access.kubeconfig, f"{flag}-context": access.context}
    return [word for name, value in given.items() if value for word in (name, value)]
