"""The values that `[scenes]` writes in place of scenes' names, and that later files contain."""

from functools import lru_cache

from rulegen.store import Store
from rulegen.store.listing import get_scene_names
from rulegen.text.normalisation import normalise_text, unescape_html
from rulegen.workspace import Run, artifacts


@lru_cache(100_000)
def normalise_shop_value(value: str) -> str:
    """Return the key that the readers make of the shop's `value`."""
    return normalise_text(unescape_html(value))


class SceneAliases:
    """The aliases in `store`, and those that one export adds. `run` is the current run."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self._aliases = store.exports.load_scene_aliases()
        self._new_aliases: dict[str, str] = {}
        self._scene_names = get_scene_names(store)
        self._scene_names |= {
            scene.key: scene.shown for scene in run.load(artifacts.SUMMARY).scenes
        }

    def get_scene_key(self, value: str) -> str:
        """Return the scene that the shop's `value` is read as."""
        key = normalise_shop_value(value)
        return normalise_text(self._aliases[key]) if key in self._aliases else key

    def is_alias(self, value: str) -> bool:
        return normalise_shop_value(value) in self._aliases

    def add_alias(self, value: str, scene_name: str) -> bool:
        """Make `value` mean `scene_name`, and return False if it already means another scene."""
        scene, key = normalise_text(scene_name), normalise_shop_value(value)
        if self.get_scene_key(value) == scene:
            return True
        if key in self._aliases or key in self._scene_names:
            return False
        self._aliases[key] = self._new_aliases[key] = self._scene_names.get(scene, scene_name)
        return True

    def save(self) -> None:
        self._store.exports.record_scene_aliases(self._new_aliases)
