"""Reads, writes and verifies the files in one run's directory."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from rulegen.config.secrets import redact_secrets
from rulegen.errors import WorkspaceError
from rulegen.io.atomic import open_atomic
from rulegen.workspace.artifacts import MANIFEST, Artifact

if TYPE_CHECKING:
    from pydantic import BaseModel
    from upath import UPath

    from rulegen.config.settings import Settings
    from rulegen.workspace.manifest import Manifest


@dataclass(frozen=True)
class Run:
    """One pass of the pipeline, and the only argument of each stage."""

    id: str
    directory: UPath
    catalogue: Any
    """A path or URL, or a data frame in the process that created the run from one."""
    settings: Settings

    def get_path(self, name: str) -> UPath:
        return self.directory / name

    def write_bytes(self, name: str, content: bytes) -> None:
        """Write `content` to the file `name`, atomically."""
        with open_atomic(self.get_path(name)) as file:
            file.write(content)

    def load[Value](self, artifact: Artifact[Value]) -> Value:
        """Read `artifact`, or raise `WorkspaceError` if it is missing or damaged."""
        return load_artifact(self.directory, artifact)

    def load_optional[Value](self, artifact: Artifact[Value]) -> Value | None:
        """Read `artifact`, or return None if it is missing or damaged."""
        try:
            return self.load(artifact)
        except WorkspaceError:
            return None

    def save[Value](self, artifact: Artifact[Value], value: Value) -> None:
        """Write `value` as `artifact`, atomically."""
        self.write_bytes(artifact, artifact.encode_value(value))

    def write_model(self, name: str, model: BaseModel) -> None:
        """Write `model` as the JSON file `name`, for a type that is defined in a higher layer."""
        self.write_bytes(name, model.model_dump_json(indent=1).encode())

    def find_damaged_output(self, names: Collection[str] | None = None) -> str | None:
        """Return the name of a stage output whose size is not the one in the manifest, if any.

        A missing output counts as damaged. `names` limits the check to those outputs. The
        report is never checked: nothing reads it, and it can be rendered again at any time.
        """
        for stage_name, stage in self.manifest.stages.items():
            if stage_name == "report":
                continue
            for name, expected_size in stage.outputs.items():
                if names is not None and name not in names:
                    continue
                path = self.get_path(name)
                if not path.exists() or path.fs.du(path.path) != expected_size:
                    return name
        return None

    def require_intact_outputs(self, names: Collection[str] | None = None) -> None:
        """Raise `WorkspaceError` if `find_damaged_output` finds one among `names`."""
        if name := self.find_damaged_output(names):
            raise _build_damage_error(self.get_path(name))

    @property
    def manifest(self) -> Manifest:
        """Read the manifest from disk, since other processes update it."""
        return self.load(MANIFEST)


def load_artifact[Value](directory: UPath, artifact: Artifact[Value]) -> Value:
    """Read `artifact` in `directory`, or raise `WorkspaceError` if it is missing or damaged."""
    path = directory / artifact
    try:
        return artifact.decode_value(path.read_bytes())
    except (FileNotFoundError, ValueError, EOFError, BadZipFile) as error:
        raise _build_damage_error(path) from error


def _build_damage_error(path: UPath) -> WorkspaceError:
    state = "damaged" if path.exists() else "missing"
    return WorkspaceError(
        f"{redact_secrets(str(path))} is {state}. Start a new run, which keeps every decision: "
        "`rulegen run CATALOGUE`, with a new --run-id or with none."
    )
