"""`pivot daemon`: keeps one candidate for each job of its file and of its PivotJobs."""

import signal
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import trio

from pivot import __version__, tasks
from pivot.cluster.lease_record import process_name
from pivot.daemon import http
from pivot.daemon.candidate import Candidate
from pivot.daemon.complaints import error_text
from pivot.daemon.config import Config, read_config
from pivot.daemon.jobs import Job
from pivot.daemon.resources.controller import Controller
from pivot.daemon.sharing import jobs_to_ask_for
from pivot.daemon.state import JOBS_VERSION
from pivot.daemon.threads import tune_process
from pivot.files.limits import MAX_SETTINGS_BYTES
from pivot.telemetry import logs
from pivot.telemetry.metrics import Metrics

_FILE_POLL_SECONDS = 1.0


class Daemon:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = self._read_file()
        self._config = read_config(path)
        self._config_error: str | None = None
        self._me = process_name()
        self._metrics = Metrics()
        self._log = logs.logger()
        self._candidates: dict[str, Candidate] = {}
        # By their namespace.
        self._from_resources: dict[str, dict[str, Job]] = {}
        self._controlling = trio.CancelScope()
        self._hangup = trio.Event()
        self._stopping = False

    async def run(self) -> None:
        tune_process()
        listening, done = http.bind(*self._config.listen), trio.Event()
        host, port = listening.getsockname()[:2]
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            self._log.info("listening", url=url, version=__version__, replica=self._me)
            async with tasks.nursery() as serving:
                # Metrics are served until the last run has stopped.
                serving.start_soon(http.serve, listening, self._route, done)
                async with tasks.nursery() as jobs:
                    self._apply(self._config, jobs)
                    async with tasks.nursery() as watching:
                        watching.start_soon(self._watch_file, jobs)
                        await self._await_stop(signals)
                        watching.cancel_scope.cancel()
                    self._log.info("stopping at the next safe point")
                    self._stopping = True
                    self._controlling.cancel()
                    for candidate in self._candidates.values():
                        candidate.retire(halt=True)
                done.set()
        self._log.info("stopped")

    async def _await_stop(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if number != signal.SIGHUP:
                return
            self._hangup.set()

    def _apply(self, config: Config, nursery: trio.Nursery) -> None:
        if config.listen != self._config.listen:
            self._log.warning("`listen` has changed, which needs a restart")
        for warning in config.warnings:
            self._log.warning("doubtful configuration", text=warning)
        self._config, self._config_error = config, None
        self._metrics.config_reloaded(True)
        self._log.info("configuration loaded", jobs=list(config.jobs))
        self._controlling.cancel()
        self._controlling, resources = trio.CancelScope(), config.maker.file.resources
        for namespace in self._from_resources.keys() - set(
            resources.namespaces if resources else ()
        ):
            del self._from_resources[namespace]
        if resources:
            nursery.start_soon(self._control, self._controlling, nursery)
        self._match_candidates(nursery)

    async def _control(self, scope: trio.CancelScope, nursery: trio.Nursery) -> None:
        def set_jobs(namespace: str, jobs: dict[str, Job]) -> None:
            if not scope.cancel_called:
                self._from_resources[namespace] = jobs
                self._match_candidates(nursery)

        with scope:
            await Controller(self._config.maker, self._candidates, set_jobs).run()

    @property
    def _jobs(self) -> Mapping[str, Job]:
        return ChainMap(dict(self._config.jobs), *self._from_resources.values())

    def _match_candidates(self, nursery: trio.Nursery) -> None:
        jobs = self._jobs
        for name, candidate in self._candidates.items():
            if jobs.get(name) != candidate.job:
                candidate.retire(halt=False)
        for name in jobs.keys() - self._candidates.keys():
            self._candidates[name] = self._candidate(name)
            nursery.start_soon(self._keep, name)

    async def _keep(self, name: str) -> None:
        """A job's new version starts once the old one has ended, so that the two never overlap."""
        while True:
            try:
                await self._candidates[name].run()
            except Exception as error:
                self._log.error("job crashed", job=name, error=error)
                await self._candidates[name].life.sleep(self._candidates[name].job.timing.poll)
            self._metrics.forget(name)
            if self._stopping or name not in self._jobs:
                del self._candidates[name]
                return
            self._candidates[name] = self._candidate(name)

    def _candidate(self, name: str) -> Candidate:
        def is_wanted() -> bool:
            holders = {job: each.lease.holder for job, each in self._candidates.items()}
            return name in jobs_to_ask_for(holders, self._me)

        return Candidate(self._jobs[name], self._me, self._metrics, is_wanted)

    async def _watch_file(self, jobs: trio.Nursery) -> None:
        """By content, which also sees a swapped symlink and a file whose time is kept."""
        last = self._content
        while True:
            with trio.move_on_after(_FILE_POLL_SECONDS):
                await self._hangup.wait()
            if asked := self._hangup.is_set():
                self._hangup = trio.Event()
            content = await trio.to_thread.run_sync(self._read_file, abandon_on_cancel=True)
            # Seen twice, since half of a file that is being written may be valid too.
            if asked or content == last != self._content:
                self._content = content
                await self._reload(jobs)
            last = content

    async def _reload(self, jobs: trio.Nursery) -> None:
        try:
            config = await trio.to_thread.run_sync(read_config, self._path, abandon_on_cancel=True)
        except Exception as error:
            self._config_error = error_text(error)
            self._metrics.config_reloaded(False)
            self._log.error("configuration rejected, keeping the old one", error=error)
        else:
            self._apply(config, jobs)

    def _read_file(self) -> bytes | None:
        try:
            if not self._path.is_file():
                return None
            with self._path.open("rb") as file:
                return file.read(MAX_SETTINGS_BYTES + 1)
        except OSError:
            return None

    def _route(self, path: str) -> http.Reply:
        match path.strip("/").split("/"):
            case ["metrics"]:
                return 200, *self._metrics.render()
            case ["healthz"]:
                return http.text(200, "ok")
            case ["readyz"]:
                # Never by the clusters: a daemon must stay in sight when one of them dies.
                return http.text(503, "stopping") if self._stopping else http.text(200, "ok")
            case ["jobs"]:
                jobs = [each.describe() for _, each in sorted(self._candidates.items())]
                about = {"replica": self._me, "configError": self._config_error}
                return http.json({"version": JOBS_VERSION, **about, "jobs": jobs})
            case ["jobs", name] if name in self._candidates:
                return http.json({"version": JOBS_VERSION, **self._candidates[name].describe()})
            case ["runs"]:
                runs = [
                    {"job": name, **run.to_json()}
                    for name, each in self._candidates.items()
                    if (state := each.store.state)
                    for run in filter(None, (state.running, *state.recent))
                ]
                runs.sort(key=lambda run: run["started"], reverse=True)
                return http.json({"version": JOBS_VERSION, "runs": runs})
        return http.text(404, "Try /metrics, /healthz, /readyz, /jobs, /jobs/NAME or /runs.")
