"""Does in the background what the first requests after a run or `apply` would wait for.

As a program, with a workspace and a run id, it fills that run's caches on disk.
"""

import logging
import os
import subprocess
import sys
import threading
from typing import Self

from rulegen.errors import RulegenError
from rulegen.links.label_queue.label_issues import load_label_issues
from rulegen.links.label_queue.new_scenes.learning import load_learning_kernels
from rulegen.links.label_queue.new_scenes.pool import get_sample_pool
from rulegen.review.label_status import LabelQueueCache
from rulegen.review.snapshot import SnapshotCache
from rulegen.workspace import Run, Workspace

POLL_SECONDS = 2.0
_NICENESS = 10

logger = logging.getLogger(__name__)


class Preloader:
    """A context manager, whose thread polls the store."""

    def __init__(self, snapshot_cache: SnapshotCache, label_queue_cache: LabelQueueCache) -> None:
        self._snapshot_cache, self._label_queue_cache = snapshot_cache, label_queue_cache
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._poll_store, name="preloader")
        self._run_id: str | None = None
        self._process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._stop_process()

    def preload_changes(self) -> bool:
        """Load what has changed, and return whether nothing remains to load."""
        snapshot = self._snapshot_cache.get_snapshot()
        self._label_queue_cache.refresh_estimates(snapshot)
        snapshot.run_data.get_product_directory()
        run = snapshot.index.run
        if run.id != self._run_id:
            self._stop_process()
            # In a thread, numba's compiler would hold the GIL and so delay every request.
            location = self._snapshot_cache.workspace.location
            command = [sys.executable, "-P", "-m", __name__, location, run.id]
            self._run_id, self._process = run.id, None
            # The request that needs the result reports any error.
            self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        elif self._process and (return_code := self._process.poll()) is not None:
            self._process = None
            if return_code == 0:
                _load_scene_learning(run)
        return self._process is None

    def _poll_store(self) -> None:
        while not self._stop_event.wait(POLL_SECONDS):
            try:
                self.preload_changes()
            except (RulegenError, OSError) as error:
                logger.debug("Preloading failed, and will be retried: %s", error)

    def _stop_process(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()


def _load_scene_learning(run: Run) -> None:
    load_learning_kernels(get_sample_pool(run), run.settings)


def _fill_caches(location: str, run_id: str) -> None:
    os.nice(_NICENESS)
    run = Workspace(location).open_run(run_id)
    load_label_issues(run)
    _load_scene_learning(run)


if __name__ == "__main__":
    _fill_caches(*sys.argv[1:])
