"""A command line means what it means to clusterctl, and a wrong one is refused clearly."""

import shlex

import pytest

from pivot.cli.app import app
from pivot.cli.arguments import parse
from pivot.cli.log_level import apply_log_level
from pivot.durations import parse_duration
from tests.support.commands import pivot


def bound(line, implied=""):
    call = parse(app, shlex.split(line), implied)
    apply_log_level(call)
    command, arguments, _ = app.parse_args(call.words(), exit_on_error=False, print_error=False)
    arguments.apply_defaults()
    assert command.__name__ == "move"
    return arguments.arguments


@pytest.mark.parametrize(
    "line",
    [
        "move -n edge -v 5 --dry-run",
        "move -n=edge -v=5 --dry-run=true",
        "move -nedge -v5 --dry-run=1",
        "move --namespace=edge --v=5 --dry-run=T",
        "move --namespace edge --v 0x5 --dry-run --",
        "-v 5 -n edge --dry-run move",
        "--v=5 --kubeconfig move move -n edge --dry-run",
        "move -v 1 -v 5 --dry-run=false --dry-run -n '' -n edge",
        "move -A=false -n edge -v5 --dry-run --config= --to-directory '' --to-kubeconfig=",
    ],
)
def test_every_spelling_of_pflag(line):
    arguments = bound(line)
    assert arguments["dry_run"] is True
    assert arguments["flags"].shown.verbosity == 5
    assert arguments["flags"].fleet().selection.namespaces == ("edge",)
    assert arguments["flags"].fleet().kubeconfigs.target is None


def test_values_stay_as_typed():
    arguments = bound(
        "move --kubeconfig a --kubeconfig --help --to-kubeconfig=b=c --kubeconfig-context -x "
        """--dry-run --dry-run=false -Aojson --patch '["a"]' --patch 'b c'"""
    )
    flags = arguments["flags"]
    assert (flags.clusters.kubeconfig, flags.clusters.to_kubeconfig) == ("--help", "b=c")
    assert flags.clusters.kubeconfig_context == "-x"
    assert flags.selection.patch == ['["a"]', "b c"]
    assert (flags.selection.all_namespaces, flags.shown.output) == (True, "json")
    assert arguments["dry_run"] is False


@pytest.mark.parametrize(
    "line", ["move -n x -h", "--help move", "move -v loud --help", "explain --help -n x", "config"]
)
def test_help_comes_before_wrong_or_missing_values(line):
    assert pivot(*line.split()).expect(0).out.startswith("Usage: pivot ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("completion", "needs SHELL"),
        ("completion ksh", "Give one of bash, zsh, fish"),
        ("completion bash zsh", "one argument too many"),
        ("config chek", "Did you mean check?"),
    ],
)
def test_wrong_operands_exit_2(line, message):
    assert message in pivot(*line.split()).expect(2).err


def test_a_selector_spelt_like_nothing_is_still_a_selector():
    assert bound("move -l none")["flags"].selection.selector == "none"


def test_the_plugin_of_clusterctl_implies_move():
    assert bound("--to-kubeconfig plan -nx", "move")["flags"].clusters.to_kubeconfig == "plan"
    assert parse(app, ["plan"], "move").command == ("plan",)
    assert parse(app, ["--help"], "move").command == ()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("move", "No target is given"),
        ("move --to-kubeconfig-context b", "No target is given"),
        ("move --to-directory d --to-kubeconfig k", "cannot be used with --to-kubeconfig"),
        ("move --to-directory d --from-directory e", "cannot be used with --from-directory"),
        ("move --from-directory d --kubeconfig k", "cannot be used with --kubeconfig."),
        ("plan --from-directory d --kubeconfig-context c", "with --kubeconfig-context"),
        ("move --to-directory d --to-namespace x", "Give it when you restore"),
        ("move --to-directory /no/such/place", "/no/such/place"),
        ("move --from-directory /no/such/place", "/no/such/place"),
        ("move --dry-run edge", "takes flags only, but was given 'edge'"),
        ("move --dry-run false", "--dry-run=false"),
        ("move --dry-run=maybe", "Give true or false"),
        ("move --dry-run=", "Give true or false"),
        ("move --dry-run --wave-size few", "--wave-size cannot be 'few'"),
        ("move --dry-run --kubeconfig.x=y", "has no flag --kubeconfig.x"),
        ("explain --dry-rn Cluster/a", "has no flag --dry-rn"),
        ("move --dry-run -- -n", "takes flags only"),
        ("move --kubconfig k", "Did you mean --kubeconfig?"),
        ("move --dry-run --no-spares", "has no flag --no-spares"),
        ("move -x", "has no flag -x"),
        ("move -n", "-n needs a value"),
        ("move --dry-run -v loud", "--v"),
        ("move --dry-run --hide-api-warnings some", "--hide-api-warnings"),
        ("move --dry-run --config /no/such.yaml", "/no/such.yaml"),
        ("move --dry-run -l ''", "--selector is empty"),
        ("move --dry-run -l ' '", "--selector is empty"),
        ("move --dry-run --cluster a --cluster=", "--cluster is empty"),
        ("move --dry-run --cluster ,", "--cluster is empty"),
        ("move --dry-run --exclude=", "--exclude is empty"),
        ("move --dry-run --wait soon", "--wait: 'soon'"),
        ("move --dry-run --pause-timeout -1s", "--pause-timeout: '-1s'"),
        ("mvoe", "Did you mean move?"),
        ("-n edge", "No command is given"),
        ("move --\udcff\x1b[2J", "\\udcff\\x1b[2J"),
    ],
)
def test_wrong_usage_exits_2_as_text_and_as_json(line, message):
    words = shlex.split(line)
    text = pivot(*words).expect(2)
    assert message in text.err
    assert text.out == ""
    document = pivot(words[0], "-ojson", *words[1:]).expect(2).json
    assert document["outcome"] == "wrong-usage"
    assert message in f"{document['error']} {document['remedy']}"


def test_the_log_level_comes_from_the_flag_then_the_variable_then_the_file(
    home, tmp_path, monkeypatch
):
    def level(flags=""):
        return bound(f"move {flags}")["flags"].shown.verbosity

    assert level() == 0
    for number, folder in enumerate((".cluster-api", ".config/cluster-api"), 1):
        (home / folder).mkdir(parents=True)
        (home / folder / "clusterctl.yaml").write_text(f"CLUSTERCTL_LOG_LEVEL: {number}")
        assert level() == number
    (tmp_path / "own.yaml").write_text("providers: []\nclusterctl_log_level: '3'")
    assert level(f"--config {tmp_path}/own.yaml") == 3
    monkeypatch.setenv("CLUSTERCTL_LOG_LEVEL", "4")
    assert level(f"--config {tmp_path}/own.yaml -v 0") == 4
    assert level("-v 5") == 5
    monkeypatch.setenv("CLUSTERCTL_LOG_LEVEL", "loud")
    assert "CLUSTERCTL_LOG_LEVEL in the environment" in pivot("plan").expect(2).err


def test_a_url_is_not_fetched_and_a_broken_default_file_stops_nothing(home, capsys):
    bound("move --config https://user:token@127.0.0.1:1/clusterctl.yaml")
    said = capsys.readouterr().err
    assert "does not fetch" in said
    assert "token" not in said
    (home / ".cluster-api").mkdir()
    (home / ".cluster-api" / "clusterctl.yaml").write_text("a: [")
    assert bound("move")["flags"].shown.verbosity == 0
    assert "Ignoring clusterctl's configuration" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["1 5m", "1 5", "1 .5s", "5m s", "1h 30"])
def test_spaces_do_not_join_the_parts_of_a_duration(text):
    assert "is not a duration" in pivot("plan", "--wait", text).expect(2).err


@pytest.mark.parametrize("text", ["1h 30m", " 90 m ", "5400 "])
def test_spaces_may_stand_between_the_parts_of_a_duration(text):
    assert parse_duration(text) == 5400
