"""Renames a scene in the store and in the files of the published runs."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from rulegen.catalogue.sample import Sample
from rulegen.catalogue.schema import CatalogueSchema
from rulegen.catalogue.summary import CatalogueSummary
from rulegen.errors import ConflictError, RulegenError, WorkspaceError
from rulegen.io.atomic import open_atomic
from rulegen.io.paths import LOCAL_PROTOCOLS
from rulegen.pipeline.guards.product_snapshot import read_snapshot
from rulegen.store import Store
from rulegen.store.listing import build_unknown_scene_error, get_scene_names
from rulegen.store.scene_renames import (
    RenameResult,
    SceneRename,
    list_rule_scenes,
    write_scene_rename,
)
from rulegen.text.normalisation import clean_text, normalise_text
from rulegen.workspace import Workspace, artifacts
from rulegen.workspace.directory import discard_unpublished_runs
from rulegen.workspace.run import load_artifact

type Converter = Callable[[bytes, SceneRename], bytes | None]
"""Returns a file's new content, or None if it does not change."""


def convert_run_files(directory: UPath, rename: SceneRename) -> Iterator[tuple[UPath, bytes]]:
    """Yield the path and the new content of each file in `directory` that `rename` changes.

    Missing and damaged files are skipped. The report keeps the old name. The manifest is last.
    """
    converters: dict[UPath, Converter] = {
        directory / artifacts.SUMMARY: _convert_summary,
        directory / artifacts.SCHEMA: _convert_schema,
        directory / artifacts.SAMPLE: _convert_sample,
        directory / artifacts.PROPOSALS: _convert_proposals,
    }
    if rename.old_key != rename.new_key:
        for pattern in ("*.parquet", "*/*.parquet"):
            converters |= dict.fromkeys(directory.glob(pattern), _convert_parquet)
    size_changes: Counter[str] = Counter()
    for path, convert in converters.items():
        content = None
        with suppress(FileNotFoundError):
            original = path.read_bytes()
            with suppress(ValueError, KeyError, EOFError, OSError, BadZipFile):
                content = convert(original, rename)
        if content is not None:
            output_name = path.name if path.parent == directory else path.parent.name
            size_changes[output_name] += len(content) - len(original)
            if path.parent != directory and _get_checksum_path(path).exists():
                size_changes[output_name] -= _get_checksum_path(path).stat().st_size
            yield path, content
    if content := _convert_manifest(directory, rename, size_changes):
        yield directory / artifacts.MANIFEST, content


def _convert_summary(content: bytes, rename: SceneRename) -> bytes | None:
    summary = CatalogueSummary.model_validate_json(content)
    scenes = [scene for scene in summary.scenes if scene.key in (rename.old_key, rename.new_key)]
    if not scenes:
        return None
    largest_scene, *merged_scenes = scenes
    summary.scenes = [scene for scene in summary.scenes if scene not in merged_scenes]
    largest_scene.key, largest_scene.shown = rename.new_key, rename.new_name
    return summary.model_dump_json(indent=1).encode()


def _convert_schema(content: bytes, rename: SceneRename) -> bytes | None:
    schema = CatalogueSchema.model_validate_json(content)
    sources = [source for source in schema.scenes if rename.old_key in source.values]
    for source in sources:
        source.values = [rename.new_key if key == rename.old_key else key for key in source.values]
    return schema.model_dump_json(indent=1).encode() if sources else None


def _convert_manifest(
    directory: UPath, rename: SceneRename, size_changes: Mapping[str, int]
) -> bytes | None:
    """Return the manifest in `directory` with `size_changes` added to its output sizes.

    An output whose size already differs from the manifest keeps its recorded size: it is either
    damaged, or was updated by an interrupted rename. The scene is also renamed in a list of tags
    such as `Tags=Camping,Office`, which `apply` inherits.
    """
    try:
        manifest = load_artifact(directory, artifacts.MANIFEST)
    except WorkspaceError:
        return None
    original = manifest.model_copy(deep=True)
    for stage in manifest.stages.values():
        for name in stage.outputs.keys() & size_changes.keys():
            path = directory / name
            if path.fs.du(path.path) == stage.outputs[name]:
                stage.outputs[name] += size_changes[name]
    catalogue = manifest.settings.catalogue
    selections = [_rename_in_selection(selection, rename) for selection in catalogue.scenes]
    catalogue = catalogue.model_copy(update={"scenes": selections})
    manifest.settings = manifest.settings.model_copy(update={"catalogue": catalogue})
    if manifest.model_dump() == original.model_dump():
        return None
    return artifacts.MANIFEST.encode_value(manifest)


def _rename_in_selection(selection: str, rename: SceneRename) -> str:
    """Return `selection`, such as `Tags=Camping,Office`, with `rename` applied to its tags."""
    column_name, _, tag_list = selection.partition("=")
    tags = next(csv.reader([tag_list], skipinitialspace=True), [])
    if rename.old_key not in map(normalise_text, tags):
        return selection
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="").writerow(
        rename.new_name if normalise_text(tag) == rename.old_key else tag for tag in tags
    )
    return f"{column_name}={buffer.getvalue()}"


def _convert_sample(content: bytes, rename: SceneRename) -> bytes | None:
    sample = Sample.from_bytes(content)
    keys = [scene.key for scene in sample.scenes]
    is_merge = rename.old_key != rename.new_key and rename.new_key in keys
    if rename.old_key not in keys or is_merge:
        return None
    scenes, index = list(sample.scenes), keys.index(rename.old_key)
    scenes[index] = replace(scenes[index], key=rename.new_key, shown=rename.new_name)
    return replace(sample, scenes=scenes).to_bytes()


def _convert_proposals(content: bytes, rename: SceneRename) -> bytes | None:
    arrays = dict(np.load(io.BytesIO(content)))
    keys = arrays["scenes"].tolist()
    if rename.old_key not in keys or rename.new_key in keys:
        return None
    keys[keys.index(rename.old_key)] = rename.new_key
    arrays["scenes"] = np.array(keys, str)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _convert_parquet(content: bytes, rename: SceneRename) -> bytes | None:
    """Rename the key in a table of links, with `scene`, or of products, with `scenes`."""
    file = pq.ParquetFile(pa.BufferReader(content))
    column_name = next(
        (
            column_name
            for column_name in ("scene", "scenes")
            if column_name in file.schema_arrow.names
        ),
        None,
    )
    if column_name is None:
        return None
    column = file.read([column_name])[column_name]
    keys = column if column_name == "scene" else pc.list_flatten(column)
    if not pc.any(pc.equal(keys, rename.old_key)).as_py():
        return None

    def rename_key(key: str) -> str:
        return rename.new_key if key == rename.old_key else key

    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, file.schema_arrow) as writer:
        for batch in file.iter_batches():
            values = [
                rename_key(value)
                if column_name == "scene"
                else sorted(set(map(rename_key, value or ())))
                for value in batch[column_name].to_pylist()
            ]
            field, index = (
                batch.schema.field(column_name),
                batch.schema.get_field_index(column_name),
            )
            writer.write_batch(batch.set_column(index, field, pa.array(values, field.type)))
    return buffer.getvalue()


def rename_scene(
    workspace: Workspace,
    store: Store,
    old_name: str,
    new_name: str,
    reviewer: str,
    merge: bool = False,
) -> RenameResult:
    """Carry the rules, decisions and links of the scene `old_name` over to `new_name`.

    `merge` allows a `new_name` that already exists. Unpublished runs are removed, since they hold
    the old name. If this is interrupted, repeating it completes the rename.
    """
    with workspace.acquire_lock():
        rename = _resolve_names(store, old_name, new_name, merge)
        manual_product_ids = _list_manual_product_ids(workspace, store, rename) if merge else []
        run_ids = {record.id for record in store.runs.list_published()}
        with _stage_files(workspace, run_ids, rename) as staged_paths:
            discard_unpublished_runs(workspace, run_ids)
            with store.database.begin_write() as connection:
                result = write_scene_rename(
                    store.database, connection, rename, reviewer, manual_product_ids
                )
                # Before the commit, so that a reader that sees the rename also sees its files.
                # In reverse, since `_convert_manifest` needs each manifest to be replaced first.
                for path, staged_path in reversed(staged_paths.items()):
                    _replace_file(path, staged_path)
    return result


def _resolve_names(store: Store, old_name: str, new_name: str, merge: bool) -> SceneRename:
    """Return the rename of `old_name` to `new_name`, or raise if either name is invalid."""
    old_key, new_key = normalise_text(old_name), normalise_text(new_name)
    current_names = get_scene_names(store)
    known_names = list_rule_scenes(store.database) | current_names
    if old_key not in known_names:
        raise build_unknown_scene_error(old_name, current_names)
    if not new_key:
        raise RulegenError("The new scene name is empty. Give the name as the export spells it.")
    if new_key != old_key and new_key in current_names and not merge:
        raise ConflictError(
            f"The scene {current_names[new_key]} already exists, so nothing was changed. "
            f"To combine {known_names[old_key]} with it, add --merge (merge=True in Python). "
            "A merge cannot be undone."
        )
    return SceneRename(old_key, new_key, known_names[old_key], clean_text(new_name))


def _list_manual_product_ids(workspace: Workspace, store: Store, rename: SceneRename) -> list[str]:
    """Return the products that people linked to either scene in the current run."""
    if current := store.runs.get_current():
        with suppress(OSError, pa.ArrowException):
            links = read_snapshot(workspace.get_run_directory(current.id)).links
            links = links.filter(pc.field("scene").isin([rename.old_key, rename.new_key]))
            return pc.unique(links["product_id"]).to_pylist()
    return []


@contextmanager
def _stage_files(
    workspace: Workspace, run_ids: set[str], rename: SceneRename
) -> Iterator[dict[UPath, UPath]]:
    """Write each changed file under a temporary name, so that a full disk changes nothing."""
    staged_paths: dict[UPath, UPath] = {}
    try:
        for run_id in sorted(run_ids):
            directory = workspace.get_run_directory(run_id)
            for path, content in convert_run_files(directory, rename):
                # Not in a Parquet directory, whose size would then differ from the manifest.
                staged_paths[path] = directory / f".{path.parent.name}.{path.name}.renamed"
                with open_atomic(staged_paths[path]) as file:
                    file.write(content)
        yield staged_paths
    finally:
        for staged_path in staged_paths.values():
            staged_path.unlink(missing_ok=True)


def _get_checksum_path(path: UPath) -> UPath:
    return path.with_name(f".{path.name}.crc")


def _replace_file(path: UPath, staged_path: UPath) -> None:
    """Move `staged_path` over `path`."""
    # Hadoop would reject the new file against the checksum of the old one.
    _get_checksum_path(path).unlink(missing_ok=True)
    if path.protocol in LOCAL_PROTOCOLS:
        staged_path.replace(path)
    else:
        path.fs.mv(staged_path.path, path.path)
