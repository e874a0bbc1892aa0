"""The views for analysts. docs/analysts.md describes every column."""

from alembic import op

revision = "0003"
down_revision = "0002"

CURRENT_RUN = "(SELECT run_id FROM publications ORDER BY id DESC LIMIT 1)"


def upgrade() -> None:
    views = {
        "published_runs": _build_runs_query(),
        "run_scenes": _build_scenes_query(),
        "rule_measurements": _build_measurements_query(),
        "rule_decisions": _build_decisions_query(),
        "rule_scores": _build_scores_query(),
        "current_rules": _build_rules_query(),
        "current_rule_pairs": _build_pairs_query(),
        "link_verdicts": _build_verdicts_query(),
        "given_links": _build_links_query(),
    }
    for name, query in views.items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _cast_time(column: str) -> str:
    """Return SQL for `column` as text, since the two databases share no time function."""
    if op.get_bind().dialect.name == "sqlite":
        return f"substr({column}, 1, 19)"
    return f"to_char({column}, 'YYYY-MM-DD HH24:MI:SS')"


def _cast_numeric(column: str) -> str:
    """Return SQL for `column` as a NUMERIC, which PostgreSQL can round, unlike a double."""
    return f"1.0 * CAST({column} AS NUMERIC)"


def _cast_estimate(table: str, name: str) -> str:
    return ", ".join(
        f"{_cast_numeric(f'{table}.{name}{suffix}')} AS {name}{suffix}"
        for suffix in ("", "_low", "_high")
    )


def _cast_boolean(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _build_runs_query() -> str:
    return f"""
        SELECT r.id AS run_id, {_cast_boolean(f"r.id = {CURRENT_RUN}")} AS is_current,
            {_cast_time("r.started_at")} AS started_at,
            {_cast_time("r.published_at")} AS published_at,
            r.catalogue, r.catalogue_hash, r.seed, r.version, r.products, r.labelled, r.candidates,
            {_cast_estimate("r", "precision")}, {_cast_numeric("r.coverage")} AS coverage,
            {_cast_time("r.pruned_at")} AS pruned_at
        FROM runs r
    """


def _build_scenes_query() -> str:
    return f"""
        SELECT s.run_id, r.is_current, r.started_at, s.shown_scene AS scene, s.scene AS scene_key,
            s.links, s.rules, {_cast_estimate("s", "precision")},
            {_cast_numeric("s.coverage")} AS coverage, s.reason
        FROM scenes s JOIN published_runs r ON r.run_id = s.run_id
    """


def _build_measurements_query() -> str:
    return f"""
        SELECT m.run_id, r.is_current, r.started_at, m.rule_id, u.shown_scene AS scene,
            u.scene AS scene_key, u.shown_body AS body, m.role, m.hits, m.matches,
            1.0 * m.hits / NULLIF(m.matches, 0) AS confidence,
            1.0 * m.hits / NULLIF(m.scene_links, 0) AS head_coverage,
            m.unlabelled_matches, {_cast_estimate("m", "expected_confidence")},
            m.held_reason, m.decay_reason
        FROM measurements m
        JOIN published_runs r ON r.run_id = m.run_id
        JOIN rules u ON u.id = m.rule_id
    """


def _build_decisions_query() -> str:
    later = "SELECT 1 FROM decisions l WHERE l.rule_id = d.rule_id AND l.revision > d.revision"
    return f"""
        SELECT d.rule_id, u.shown_scene AS scene, u.scene AS scene_key, u.shown_body AS body,
            d.revision, d.status, {_cast_boolean(f"NOT EXISTS ({later})")} AS is_latest,
            {_cast_boolean("d.undoes IS NOT NULL")} AS is_undo, d.reviewer,
            {_cast_time("d.made_at")} AS made_at, d.comment, d.seen_run_id
        FROM decisions d JOIN rules u ON u.id = d.rule_id
    """


def _build_scores_query() -> str:
    return f"""
        SELECT s.rule_id, s.reviewer, s.score, {_cast_time("s.made_at")} AS made_at, s.comment
        FROM scores s
        WHERE s.score IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM scores l
            WHERE l.rule_id = s.rule_id AND l.reviewer = s.reviewer AND l.id > s.id
        )
    """


def _build_rules_query() -> str:
    """Return SQL for `load_current_rules`, with each rule's current or latest measurement."""
    return f"""
        SELECT u.id AS rule_id, u.shown_scene AS scene, u.scene AS scene_key, u.shown_body AS body,
            (SELECT count(*) FROM rule_pairs p WHERE p.rule_id = u.id) AS pairs,
            COALESCE(d.status, 'candidate') AS status, m.run_id, m.hits, m.matches, m.confidence,
            m.head_coverage, m.unlabelled_matches, m.expected_confidence,
            (SELECT avg(s.score) FROM rule_scores s WHERE s.rule_id = u.id) AS score,
            CASE WHEN d.status = 'approved' AND m.run_id <> COALESCE(d.seen_run_id, '')
                THEN m.decay_reason END AS decay_reason,
            u.author, {_cast_time("u.created_at")} AS created_at,
            d.reviewer AS decided_by, d.made_at AS decided_at
        FROM rules u
        LEFT JOIN rule_decisions d ON d.rule_id = u.id AND d.is_latest = 1
        LEFT JOIN rule_measurements m ON m.rule_id = u.id AND m.run_id = (
            SELECT l.run_id FROM measurements l JOIN runs r ON r.id = l.run_id
            WHERE l.rule_id = u.id
            ORDER BY {_cast_boolean(f"l.run_id = {CURRENT_RUN}")} DESC, r.started_at DESC LIMIT 1
        )
        WHERE u.id IN (
            SELECT rule_id FROM measurements WHERE run_id = {CURRENT_RUN} AND role <> 'held'
            UNION SELECT rule_id FROM rule_decisions WHERE is_latest = 1 AND status <> 'candidate'
            UNION SELECT id FROM rules WHERE author IS NOT NULL
        )
    """


def _build_pairs_query() -> str:
    return f"""
        SELECT p.rule_id, p.position + 1 AS position, p.kind,
            NULLIF(COALESCE(NULLIF(p.shown_property, ''), p.property), '') AS property,
            NULLIF(COALESCE(NULLIF(p.shown_value, ''), p.value), '') AS value,
            NULLIF(p.property, '') AS property_key, NULLIF(p.value, '') AS value_key,
            {_cast_numeric("p.low")} AS low, {_cast_numeric("p.high")} AS high
        FROM rule_pairs p
        WHERE p.rule_id IN (SELECT rule_id FROM current_rules)
    """


def _build_verdicts_query() -> str:
    return f"""
        SELECT v.product_id, v.scene AS scene_key, v.verdict, v.reviewer,
            {_cast_time("v.made_at")} AS made_at, v.comment
        FROM link_decisions v
        WHERE v.verdict <> 'open' AND NOT EXISTS (
            SELECT 1 FROM link_decisions l
            WHERE l.product_id = v.product_id AND l.scene = v.scene AND l.revision > v.revision
        )
    """


def _build_links_query() -> str:
    return f"""
        SELECT g.product_id, COALESCE(u.shown_scene, g.scene) AS scene, g.scene AS scene_key,
            g.rule_id, g.other_rule_ids, {_cast_time("g.given_at")} AS given_at,
            (SELECT v.verdict FROM link_verdicts v
                WHERE v.product_id = g.product_id AND v.scene_key = g.scene) AS verdict
        FROM links_given g LEFT JOIN rules u ON u.id = g.rule_id
    """
