"""The SQL store of published runs, predicted links and reviewers' decisions."""

from pathlib import Path

from rulegen.io.atomic import open_atomic
from rulegen.store.chains import ChainRepository
from rulegen.store.database import Database
from rulegen.store.exports import ExportedRuleRepository
from rulegen.store.links import LinkRepository, PredictedLink
from rulegen.store.live_precision import LivePrecisionRepository, ProductTitleRepository
from rulegen.store.new_scenes import NewSceneRepository
from rulegen.store.outputs import OutputRepository
from rulegen.store.questions import QuestionRepository
from rulegen.store.records import Measurement, RunRecord, Status, StoredRule
from rulegen.store.reviews import ReviewRepository
from rulegen.store.rules import RuleRepository
from rulegen.store.runs import RunRepository
from rulegen.store.suggestions import SuggestionRepository
from rulegen.workspace import Workspace
from rulegen.workspace.store_address import SQLITE_FILE, STORE_POINTER_FILE, resolve_store_address

__all__ = ["Measurement", "PredictedLink", "RunRecord", "Status", "Store", "StoredRule"]


class Store:
    """The repositories of one database. It is thread-safe, and migrates the schema on opening."""

    def __init__(self, url: str | Path, workspace: Workspace | None = None) -> None:
        self.database = Database(url)
        self.database.migrate(workspace)
        self.runs = RunRepository(self.database)
        self.rules = RuleRepository(self.database)
        self.reviews = ReviewRepository(self.database)
        self.links = LinkRepository(self.database)
        self.outputs = OutputRepository(self.database)
        self.exports = ExportedRuleRepository(self.database)
        self.new_scenes = NewSceneRepository(self.database)
        self.chains = ChainRepository(self.database)
        self.questions = QuestionRepository(self.database)
        self.live_precision = LivePrecisionRepository(self.database)
        self.titles = ProductTitleRepository(self.database)
        self.suggestions = SuggestionRepository(self.questions)

    @classmethod
    def open(cls, workspace: Workspace, url: str | None = None, create: bool = True) -> Store:
        """Open the store at `url`, or else RULEGEN_STORE_URL, or else the file in `workspace`."""
        return cls(resolve_store_address(workspace, url, create), workspace)

    def write_pointer_file(self, workspace: Workspace) -> None:
        """Record in `workspace` that its store is external, if it is.

        A command without RULEGEN_STORE_URL then fails instead of creating an empty store.
        """
        if workspace.is_local and self.database.name != str(Path(workspace.location, SQLITE_FILE)):
            with open_atomic(workspace.root / STORE_POINTER_FILE) as file:
                file.write(f"{self.database.name}\n".encode())

    def close(self) -> None:
        self.database.engine.dispose()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
