"""Mistakes in the files that users type, and schedules copied from a CronJob."""

from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from pivot.daemon.config import read_config
from pivot.daemon.schedules import parse_schedule
from tests.support.commands import pivot

JOB = """\
clusters:
  a: {{kubeconfig: a.yaml}}
jobs:
  backup:
    action: snapshot
    from: a
    namespaces: [fleet]
    {}
    {}
"""
STORE, PLAIN = "store: snapshots", "no_encryption: true"


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (("store: gs://x", PLAIN), ":8: jobs.backup.store: pivot has no store for such a gs://"),
        (("store: gs:/x", PLAIN), ":8: jobs.backup.store: The store is neither a path nor a URL"),
        (("store: s3:/x", PLAIN), "Write s3://BUCKET/PREFIX"),
        (("store: s3://bucket?zone=x", PLAIN), "unknown or empty parameter"),
        ((STORE, "recipients: none.txt"), ":9: jobs.backup.recipients: Recipient 1"),
        (("store: ${BACKUPS}/fleet", PLAIN), "does not expand variables such as ${BACKUPS}"),
        (("store: s3://bucket/$SITE", PLAIN), "does not expand variables such as $SITE"),
        (("schedule: @daily", STORE), "Quote a value that starts with `@`"),
    ],
)
def test_config_check_names_the_place_and_the_remedy(tmp_path, lines, said):
    file = tmp_path / "daemon.yaml"
    file.write_text(JOB.format(*lines))

    told = " ".join(pivot("config", "check", file).expect(2).err.split())

    assert said in told and "daemon.yaml:" in told


def test_a_daemon_starts_before_its_keys_are_mounted(tmp_path):
    file = tmp_path / "daemon.yaml"
    file.write_text(JOB.format(STORE, "recipients: none.txt"))
    assert "jobs.backup.recipients" in read_config(file).warnings[-1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("users:\n- name: a\n\tuser: {token: hunter2}\n", "not tabs"),
        ("users:\n- user: {token: 'hunter2}\n", "end of stream"),
        ("users:\n<<<<<<< HEAD\n- user: {token: hunter2}\n", "not valid YAML"),
    ],
)
def test_a_kubeconfigs_syntax_error_has_its_cause_and_no_value(tmp_path, text, said):
    (tmp_path / "config").write_text(text)

    told = " ".join(pivot("status", "--kubeconfig", tmp_path / "config").expect(2).err.split())

    assert said in told and "config:" in told and "hunter2" not in told


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        # In January 2027, the 2nd is a Saturday.
        ("0 2 */2 * 6", [1, 2, 3, 5, 7, 9]),
        ("0 2 10 * */3", [2, 3, 6, 9, 10, 13]),
        ("0 2 ? * 6", [2, 9, 16, 23, 30, 6]),
        ("0 2 */1 * 6", [2, 9, 16, 23, 30, 6]),
        ("0 2 */10 * ?", [1, 11, 21, 31, 1, 11]),
        ("0 2 * * 1/2", [1, 4, 6, 8, 11, 13]),
        ("0 2 * * mon/2", [1, 4, 6, 8, 11, 13]),
    ],
)
def test_a_schedule_means_what_it_means_in_a_cronjob(expression, days):
    slots = parse_schedule(expression, ZoneInfo("UTC")).upcoming(datetime(2027, 1, 1, tzinfo=UTC))
    assert [slot.day for slot in islice(slots, 6)] == days
