"""How replicas share the jobs. One that holds too few asks, and the holder yields between runs."""

from collections import Counter
from collections.abc import Mapping


def jobs_to_ask_for(holders: Mapping[str, str | None], me: str) -> set[str]:
    """`holders` gives each job's. Afterwards no replica has two jobs more than this one."""
    load, wanted = Counter(holders.values()), set()
    for job, holder in sorted(holders.items()):
        if holder and load[holder] > load[me] + 1:
            wanted.add(job)
            load.update({holder: -1, me: 1})
    return wanted
