"""The tables of the store. A change here needs a migration, and a new REVISION."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    true,
)

REVISION = "0015"

metadata = MetaData()


class UtcDateTime(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so neither database is given one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _build_estimate_columns(name: str) -> list[Column]:
    return [Column(name + suffix, Double) for suffix in ("", "_low", "_high")]


def _build_removal_columns() -> list[Column]:
    return [
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("returned_links", "removed_links")
    ]


def _build_audit_columns() -> list[Column]:
    return [
        Column("reviewer", Text, nullable=False),
        Column("made_at", UtcDateTime, nullable=False),
        Column("comment", Text, nullable=False),
    ]


runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("started_at", UtcDateTime, nullable=False),
    Column("published_at", UtcDateTime, nullable=False),
    Column("catalogue", Text, nullable=False),
    Column("catalogue_hash", Text, nullable=False),
    Column("seed", Integer, nullable=False),
    Column("version", Text, nullable=False),
    Column("demo", Boolean, nullable=False),
    Column("products", BigInteger, nullable=False),
    Column("labelled", BigInteger, nullable=False),
    Column("candidates", Integer, nullable=False),
    *_build_estimate_columns("precision"),
    Column("coverage", Double, nullable=False),
    Column("pruned_at", UtcDateTime),
    Column("warnings", JSON, nullable=False),
    *_build_removal_columns(),
)

# The last row names the current run. Publishing and restoring each add one.
publications = Table(
    "publications",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id"), nullable=False),
    Column("made_at", UtcDateTime, nullable=False),
    Column("restored_by", Text),
)

rules = Table(
    "rules",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scene", Text, nullable=False),
    Column("shown_scene", Text, nullable=False),
    Column("shown_body", Text, nullable=False),
    Column("author", Text),  # Null for a learned rule.
    Column("created_at", UtcDateTime, nullable=False),
)

rule_pairs = Table(
    "rule_pairs",
    metadata,
    Column("rule_id", Text, ForeignKey("rules.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("property", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("low", Double),
    Column("high", Double),
    Column("shown_property", Text, nullable=False),
    Column("shown_value", Text, nullable=False),
    # The pairs of one value set share these three.
    Column("condition_index", Integer, nullable=False, server_default="0"),
    Column("min_count", Integer, nullable=False, server_default="1"),
    Column("is_negated", Boolean, nullable=False, server_default=false()),
)

measurements = Table(
    "measurements",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
    Column("rule_id", Text, ForeignKey("rules.id"), primary_key=True, index=True),
    Column("role", Text, nullable=False),
    Column("matches", BigInteger, nullable=False),
    Column("hits", BigInteger, nullable=False),
    Column("scene_links", BigInteger, nullable=False),
    Column("unlabelled_matches", BigInteger, nullable=False),
    *_build_estimate_columns("expected_confidence"),
    Column("unlike_share", Double),
    Column("held_reason", Text),
    Column("decay_kind", Text),
    Column("decay_reason", Text),
    *_build_removal_columns(),
    Column("mapping", Text),
    CheckConstraint("role IN ('candidate', 'tracked', 'held')", name="known_role"),
)

scenes = Table(
    "scenes",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id"), primary_key=True),
    Column("scene", Text, primary_key=True),
    Column("shown_scene", Text, nullable=False),
    Column("links", BigInteger, nullable=False),
    Column("rules", Integer, nullable=False),
    *_build_estimate_columns("precision"),
    Column("coverage", Double, nullable=False),
    Column("reason", Text),
    *_build_removal_columns(),
)

# The next three tables are append-only, which triggers enforce.

# A rule's status is that of its highest revision. Rows made together share an `action`.
decisions = Table(
    "decisions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule_id", Text, ForeignKey("rules.id"), nullable=False),
    Column("revision", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("seen_run_id", Text, ForeignKey("runs.id")),  # The run that the reviewer saw.
    Column("action", Text, nullable=False, index=True),
    Column("undoes", Text),
    *_build_audit_columns(),
    UniqueConstraint("rule_id", "revision", name="one_decision_a_revision"),
    CheckConstraint(
        "status IN ('candidate', 'approved', 'rejected', 'retired')", name="known_status"
    ),
)

# Each reviewer's last row counts. A null score withdraws theirs.
scores = Table(
    "scores",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("rule_id", Text, ForeignKey("rules.id"), nullable=False, index=True),
    Column("score", Integer),
    Column("action", Text, nullable=False, index=True),
    Column("undoes", Text),
    *_build_audit_columns(),
    CheckConstraint("score BETWEEN 1 AND 5", name="score_from_1_to_5"),
)

# A link's last row counts. `open` withdraws the previous verdict.
link_decisions = Table(
    "link_decisions",
    metadata,
    Column("product_id", Text, primary_key=True),
    Column("scene", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("verdict", Text, nullable=False),
    *_build_audit_columns(),
    CheckConstraint("verdict IN ('confirmed', 'exempt', 'open')", name="known_verdict"),
)

links_given = Table(
    "links_given",
    metadata,
    Column("product_id", Text, primary_key=True),
    Column("scene", Text, primary_key=True),
    Column("rule_id", Text, nullable=False),
    # The other rules that predict it, space-separated. A row for each would triple the table.
    Column("other_rule_ids", Text, nullable=False),
    Column("given_at", UtcDateTime, nullable=False),
    Column("state", Text, nullable=False, server_default="written"),  # records.LinkState
    # Whether it was first predicted before people labelled the product. Otherwise it is a miss.
    Column("is_censored", Boolean, nullable=False, server_default=true()),
    # The first output that held it. Null until it is written again.
    Column("output_id", Text),
    Column("returned_at", UtcDateTime),  # When an export was first seen to have it.
    Column("listed_at", UtcDateTime),  # When it was listed for removal.
    sqlite_with_rowid=False,
)

# The outputs that are being written, or whose process was killed. Their links are pending.
pending_outputs = Table(
    "pending_outputs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("started_at", UtcDateTime, nullable=False),
    # Set once the file is complete, just before it is renamed to `location`.
    Column("location", Text),
    Column("file_hash", Text),
)

# The rules that were exported to an external system.
exported_rules = Table(
    "exported_rules",
    metadata,
    Column("rule_id", Text, ForeignKey("rules.id"), primary_key=True),
    Column("target", Text, primary_key=True),
    Column("exported_at", UtcDateTime, nullable=False),
)

# Comments that belong to no decision or score. `item_id` identifies a rule, a chain or a link.
comments = Table(
    "item_comments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("item_id", Text, nullable=False, index=True),
    Column("action", Text, nullable=False, index=True),
    Column("undoes", Text),
    *_build_audit_columns(),
)

# `old_scene` and `new_scene` are display names.
scene_renames = Table(
    "scene_renames",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("old_scene", Text, nullable=False),
    Column("new_scene", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("made_at", UtcDateTime, nullable=False),
)

# The values that exports wrote to the shop in place of a scene's name. `alias` is normalised.
scene_aliases = Table(
    "scene_aliases",
    metadata,
    Column("alias", Text, primary_key=True),
    Column("scene", Text, nullable=False),
    Column("shown_scene", Text, nullable=False),
)

# The scenes that reviewers started. Their answers are in `label_questions`.
new_scenes = Table(
    "new_scenes",
    metadata,
    Column("scene", Text, primary_key=True),
    Column("shown_scene", Text, nullable=False),
    Column("keywords", JSON, nullable=False),
    # How often its candidates were replaced between runs, which caches of the rules detect.
    Column("proposal_count", Integer, nullable=False, server_default="0"),
    Column("reviewer", Text, nullable=False),
    Column("made_at", UtcDateTime, nullable=False),
)

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("password_hash", Text, nullable=False),
    Column("set_at", UtcDateTime, nullable=False),
)

# A browser holds the token. Only its hash is here, so read access cannot hijack a session.
sessions = Table(
    "sessions",
    metadata,
    Column("token_hash", Text, primary_key=True),
    Column("name", Text, ForeignKey("accounts.name"), nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
)

# A chain that the last training did not keep stays, with its scores, but is not current.
chains = Table(
    "chains",
    metadata,
    Column("id", Text, primary_key=True),
    Column("graph", Text, nullable=False),
    Column("relation", Text, nullable=False),
    Column("steps", JSON, nullable=False),
    Column("walks", BigInteger, nullable=False),
    Column("matches", BigInteger, nullable=False),
    Column("hits", BigInteger, nullable=False),
    Column("example", Text, nullable=False),
    Column("is_current", Boolean, nullable=False),
)

# Like `scores`, and also append-only.
chain_scores = Table(
    "chain_scores",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("chain_id", Text, ForeignKey("chains.id"), nullable=False, index=True),
    Column("score", Integer),
    Column("action", Text, nullable=False, index=True),
    Column("undoes", Text),
    *_build_audit_columns(),
    CheckConstraint("score BETWEEN 1 AND 5", name="chain_score_from_1_to_5"),
)

# The label queue. `questions.Question` documents most columns.
label_questions = Table(
    "label_questions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("product_id", Text, nullable=False),
    Column("scene", Text, nullable=False),
    Column("shown_scene", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("is_linked", Boolean, nullable=False),
    # Whether people had made the link. After a no, it is cleared once an export lacks the link.
    Column("is_manual_link", Boolean, nullable=False),
    Column("probability", Double),
    Column("priority", Double, nullable=False),
    Column("reason_code", Text, nullable=False),
    Column("reason_parameters", JSON, nullable=False),
    Column("run_id", Text, ForeignKey("runs.id")),
    Column("asked_at", UtcDateTime, nullable=False),
    Column("draw_id", Text),
    Column("inclusion_probability", Double),
    Column("draw_parameters", JSON),
    Column("answer", Text),
    Column("reviewer", Text),
    Column("answered_at", UtcDateTime),
    Column("action", Text, index=True),
    Column("undo_data", JSON),  # What the answer replaced.
    CheckConstraint("answer IN ('yes', 'no')", name="known_answer"),
    Index("ix_label_questions_link", "product_id", "scene"),
    Index("ix_label_questions_priority", "kind", "priority"),
)

# The titles of linked products that the current run lacked, for their spot checks.
product_titles = Table(
    "product_titles",
    metadata,
    Column("product_id", Text, primary_key=True),
    Column("title", Text, nullable=False),
)

# The latest estimates of live precision, for the SQL view. `key` is a scene key or a rule id.
live_estimates = Table(
    "live_estimates",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("scene", Text),
    *_build_estimate_columns("precision"),
    *(
        Column(f"{name}_count", BigInteger, nullable=False)
        for name in ("link", "checked", "yes", "skipped", "unsampled")
    ),
    Column("measured_at", UtcDateTime, nullable=False),
)

# A set is written in batches, and becomes visible once it has `made_at`.
recommendation_sets = Table(
    "recommendation_sets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scene", Text),
    Column("made_at", UtcDateTime),
)

recommendations = Table(
    "recommendations",
    metadata,
    Column("set_id", Integer, ForeignKey("recommendation_sets.id"), nullable=False),
    Column("user_id", Text),
    Column("rank", Integer, nullable=False),
    Column("product_id", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("score", Double, nullable=False),
    Column("basis", Text, nullable=False),
    *(Column(f"because_{number}", Text) for number in (1, 2, 3)),
    Index("ix_recommendations_user", "set_id", "user_id"),
)

# A copy of a run's products or pairs for the SQL views, which show the last complete one.
product_loads = Table(
    "product_loads",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("part", Text, nullable=False),  # product_loads.LoadPart
    Column("run_id", Text, nullable=False),
    Column("source_hash", Text, nullable=False),
    Column("is_complete", Boolean, nullable=False),
)


def _build_load_table(name: str, *columns: Column) -> Table:
    load_id = Column("load_id", Integer, primary_key=True)
    return Table(name, metadata, load_id, *columns, sqlite_with_rowid=False)


loaded_products = _build_load_table(
    "loaded_products",
    Column("product_id", Text, primary_key=True),
    Column("title", Text),
    Column("is_labelled", Integer, nullable=False),
)

# The links that people made.
loaded_links = _build_load_table(
    "loaded_links",
    Column("product_id", Text, primary_key=True),
    Column("scene", Text, primary_key=True),
    Column("shown_scene", Text, nullable=False),
)

loaded_vocabulary = _build_load_table(
    "loaded_vocabulary",
    Column("pair_index", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    *(Column(name, Text) for name in ("property", "value", "shown_property", "shown_value")),
    Column("number", Double),
)

loaded_pairs = _build_load_table(
    "loaded_pairs",
    Column("product_id", Text, primary_key=True),
    Column("pair_index", Integer, primary_key=True),
)
