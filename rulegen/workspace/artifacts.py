"""The files of a run, under the stage that writes them.

`Run.load` and `Run.save` take an `Artifact`. The other names are paths for `Run.get_path`.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from rulegen.catalogue.quality.data_profile import DataProfile
    from rulegen.catalogue.sample import Sample
    from rulegen.catalogue.schema import CatalogueSchema
    from rulegen.catalogue.summary import CatalogueSummary, DataCheckResults, GuardCheckResults
    from rulegen.mining.classifier import SceneClassifier
    from rulegen.mining.metrics import ClassifierMetrics, MiningLog
    from rulegen.rules.changes import RuleSetChanges
    from rulegen.rules.decay import RemovalStatistics
    from rulegen.rules.history import IdMigration, RuleHistory, RuleIdList
    from rulegen.rules.matching import CountedRules
    from rulegen.selection.live_precision import LivePrecision
    from rulegen.selection.results import SelectionResult
    from rulegen.workspace.manifest import Manifest


class Artifact[Value](str):
    """The name of a run file that holds one `Value`.

    The class at `type_path` is a pydantic model for a `.json` file, and otherwise has `to_bytes`
    and `from_bytes`. It is imported on first use, since some need numba or fastText.
    """

    _type_path: str

    def __new__(cls, file_name: str, type_path: str) -> Self:
        artifact = super().__new__(cls, file_name)
        artifact._type_path = type_path
        return artifact

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self._type_path

    def decode_value(self, content: bytes) -> Value:
        value_type = resolve_name(self._type_path)
        if self.endswith(".json"):
            return value_type.model_validate_json(content)
        return value_type.from_bytes(content)

    def encode_value(self, value: Any) -> bytes:
        if self.endswith(".json"):
            return value.model_dump_json(indent=1, by_alias=True).encode()
        return value.to_bytes()


# When the run is created
# Each stage adds its record when it finishes
MANIFEST: Artifact[Manifest] = Artifact("manifest.json", "rulegen.workspace.manifest:Manifest")
HISTORY: Artifact[RuleHistory] = Artifact("history.json", "rulegen.rules.history:RuleHistory")
PREDICTED_LINKS = "predicted-links.parquet"  # links.predictions.PREDICTION_SCHEMA
LINK_VERDICTS = "link-verdicts.parquet"  # links.predictions.VERDICT_SCHEMA
ANSWERED_LINKS = "answered-links.parquet"  # links.predictions.load_answered_links
# Absent when no exported rule is active
EXPORTED: Artifact[RuleIdList] = Artifact("exported.json", "rulegen.rules.history:RuleIdList")

# prepare
# Three Parquet directories of product_id and scene, each absent when it would be empty
RETURNED_LINKS = "returned-links"  # the predicted links that the export has
CENSORED_LINKS = "unjudged-links"  # those predicted before people labelled their product
REMOVED_LINKS = "removed-links"  # those that staff have removed
EXEMPT_POSITIVES = "exempt-positives.parquet"  # exemptions that overrule a link that people made
PRODUCTS = "products"  # Parquet directory of rules.products.PRODUCT_SCHEMA
VOCABULARY = "vocabulary"  # Parquet directory: each pair id with its text and display name
SCHEMA: Artifact[CatalogueSchema] = Artifact(
    "recipe.json", "rulegen.catalogue.schema:CatalogueSchema"
)
SUMMARY: Artifact[CatalogueSummary] = Artifact(
    "summary.json", "rulegen.catalogue.summary:CatalogueSummary"
)
SAMPLE: Artifact[Sample] = Artifact("sample.npz", "rulegen.catalogue.sample:Sample")
# Only in the first run of a newer reader, if it changes product ids
ID_MIGRATION: Artifact[IdMigration] = Artifact(
    "id-migration.json", "rulegen.rules.history:IdMigration"
)

# validate
CHECKS: Artifact[DataCheckResults] = Artifact(
    "checks.json", "rulegen.catalogue.summary:DataCheckResults"
)
# Both are absent in released runs. `publish` writes them again if their inputs have changed
GUARD_CHECKS: Artifact[GuardCheckResults] = Artifact(
    "guard-checks.json", "rulegen.catalogue.summary:GuardCheckResults"
)
PROFILE: Artifact[DataProfile] = Artifact(
    "profile.parquet", "rulegen.catalogue.quality.data_profile:DataProfile"
)

# classify
CLASSIFIER: Artifact[SceneClassifier] = Artifact(
    "classifier.npz", "rulegen.mining.classifier:SceneClassifier"
)
CLASSIFIER_QUALITY: Artifact[ClassifierMetrics] = Artifact(
    "classifier.json", "rulegen.mining.metrics:ClassifierMetrics"
)

# mine
AGENT = "agent.pt"  # mining.policy.load_checkpoint
PROPOSALS = "proposals.npz"  # selection.proposals.RuleProposals, decoded with the sample
TRAINING: Artifact[MiningLog] = Artifact("training.json", "rulegen.mining.metrics:MiningLog")

# measure
COUNTS: Artifact[CountedRules] = Artifact("counts.json", "rulegen.rules.matching:CountedRules")

# select
SELECTION: Artifact[SelectionResult] = Artifact(
    "selection.json", "rulegen.selection.results:SelectionResult"
)

# publish
# Absent without a previous run
REMOVALS: Artifact[RemovalStatistics] = Artifact(
    "removals.json", "rulegen.rules.decay:RemovalStatistics"
)
# Absent without a previous run
LIVE_PRECISION: Artifact[LivePrecision] = Artifact(
    "live-precision.json", "rulegen.selection.live_precision:LivePrecision"
)
# Absent without a previous run
CHANGES: Artifact[RuleSetChanges] = Artifact("changes.json", "rulegen.rules.changes:RuleSetChanges")

# report
REPORT = "report.html"

# `rulegen benchmark`, which is not a stage
BENCHMARK = "benchmark.json"  # benchmark.results.BenchmarkResult, for `Run.write_model`

# `apply` and the link exports, while the run is current
LINKED_PRODUCTS = "linked-products.parquet"  # links.linked_products.LINKED_PRODUCT_SCHEMA

# The label queue's directory of files that it computes on first use
LABEL_QUEUE_CACHE = "label-queue"

# In the workspace's root: temporary files of commands such as `apply` and `evaluate`
SCRATCH = "scratch"
