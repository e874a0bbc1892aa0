"""Aggregates the workers' feature counts into the vocabulary and the catalogue summary."""

from collections import defaultdict

from pyspark.sql import DataFrame

from rulegen.catalogue.batch_preparation import Total
from rulegen.catalogue.inference.exclusion import get_drop_reason_by_name
from rulegen.catalogue.inference.profiling import CatalogueProfile, check_property_count
from rulegen.catalogue.readers.context import ReadContext
from rulegen.catalogue.schema import (
    DEFAULT_SEPARATORS,
    CatalogueSchema,
    LearningFilter,
    PropertySchema,
    TextSchema,
)
from rulegen.catalogue.summary import (
    CatalogueSummary,
    PropertySummary,
    SceneSummary,
    SkippedRowCount,
)
from rulegen.config import limits
from rulegen.errors import CatalogueError
from rulegen.io.dataframes import get_sql_functions
from rulegen.text.formatting import format_count
from rulegen.text.normalisation import clean_text, normalise_text

_MAX_EXAMPLE_COUNT = 3
_MAX_EXAMPLE_LENGTH = 60


def aggregate_feature_counts(partial_counts: DataFrame) -> DataFrame:
    """Return one row for each pair, scene and total, in its most common spelling.

    `partial_counts` has `FEATURE_COUNT_SCHEMA`. The result has `VOCABULARY_COLUMNS`.
    """
    F = get_sql_functions(partial_counts)
    key_columns = ["kind", "property", "value"]
    display_columns = ["shown_property", "shown_value"]
    product_sums = [F.sum(name).alias(name) for name in ("products", "labelled")]
    spellings = (
        partial_counts.where("uses > 0")
        .groupBy("pair", *key_columns, *display_columns)
        .agg(F.sum("uses").alias("uses"), *product_sums)
    )
    # An arg max through a string key, which every engine orders identically.
    # Cleaned text contains no tabs.
    descending_uses = F.lpad((10**15 - F.col("uses")).cast("string"), 15, "0")
    top_spelling = F.min(F.concat_ws("\t", descending_uses, *display_columns)).alias("spelling")
    features = spellings.groupBy("pair", *key_columns).agg(top_spelling, *product_sums)
    spelling_parts = F.split("spelling", "\t")
    return features.select(
        F.col("pair").alias("id"),
        *key_columns,
        *(spelling_parts[index].alias(name) for index, name in enumerate(display_columns, 1)),
        "products",
        "labelled",
    )


class FeatureStatistics:
    """The totals, scenes and top values of the feature counts: a subset of bounded size."""

    def __init__(self, feature_counts: DataFrame, source_name: str) -> None:
        """Collect the top rows of `feature_counts`, the result of `aggregate_feature_counts`.

        Raise CatalogueError, naming `source_name`, if the catalogue exceeds a size limit.
        """
        F = get_sql_functions(feature_counts)
        window = "PARTITION BY kind, property"
        ranked = feature_counts.where(
            "kind NOT IN ('word', 'token', 'echo') OR property <> ''"
        ).selectExpr(
            "*",
            f"row_number() OVER ({window} ORDER BY products DESC, value) AS rank",
            f"count(id) OVER ({window}) AS value_count",
        )
        max_rank = (
            F.when(F.col("kind") == "scene", limits.MAX_SCENE_COUNT)
            .when(F.col("kind") == "total", limits.MAX_COLUMN_COUNT)
            .otherwise(_MAX_EXAMPLE_COUNT)
        )
        max_row_count = limits.MAX_SCENE_COUNT + 10 * limits.MAX_COLUMN_COUNT
        rows = ranked.where(F.col("rank") <= max_rank).limit(max_row_count).toArrow().to_pylist()
        self.top_rows: dict[tuple[str, str], list[dict]] = defaultdict(list)
        """By feature kind and property, in descending order of product count."""
        for row in sorted(rows, key=lambda row: row["rank"]):
            self.top_rows[row["kind"], row["property"]].append(row)
        self.property_names = {
            name for kind, name in self.top_rows if kind not in ("total", "scene")
        }
        self._check_limits(source_name)

    def count_products(self, kind: str, name: str) -> int:
        """Return the number of products with a feature of `kind` for the property `name`."""
        return sum(row["products"] for row in self.top_rows[kind, name])

    def get_total(self, total: Total) -> int:
        """Return the value of the catalogue-wide counter `total`."""
        return self.count_products("total", total)

    def get_numeric_properties(self) -> set[str]:
        """Return the properties that have numbers, each with its unit appended."""
        return {row["value"] for row in self.top_rows["total", Total.NUMERIC_VALUES]}

    def summarise_scenes(self) -> list[SceneSummary]:
        """Return a summary of each scene, in descending order of link count."""
        return [
            SceneSummary(key=row["value"], shown=row["shown_value"], links=row["products"])
            for row in self.top_rows["scene", ""]
        ]

    def summarise_properties(
        self, schema: CatalogueSchema, profile: CatalogueProfile
    ) -> list[PropertySummary]:
        """Return a summary of each property, in descending order of product count.

        `profile` supplies the examples of a property that `schema` converts to no pairs.
        """
        summaries = []
        for name in self.property_names:
            property_schema = schema.properties.get(name) or PropertySchema()
            rows = [
                row
                for kind in ("has", "value", "dropped", "skipped", "text")
                for row in self.top_rows[kind, name]
            ]
            if not rows:
                continue
            word_rows = self.top_rows["word", name]
            value_rows = self.top_rows["value", name] or word_rows
            examples = [row["shown_value"] for row in value_rows]
            if not examples and (column := profile.columns.get(name)):
                texts = sorted(column.texts)[:_MAX_EXAMPLE_COUNT]
                examples = [clean_text(text[:_MAX_EXAMPLE_LENGTH]) for text in texts]
            summary = PropertySummary(
                key=name,
                shown=rows[0]["shown_property"],
                products=max(
                    self.count_products(kind, name)
                    for kind in ("has", "other", "dropped", "skipped", "text")
                ),
                values=value_rows[0]["value_count"] if value_rows else 0,
                examples=examples,
                notes=self._build_notes(name, property_schema, schema),
                dropped=bool(property_schema.pruned or not value_rows) and not word_rows,
            )
            summaries.append(summary)
        return sorted(summaries, key=lambda summary: (-summary.products, summary.key))

    def _build_notes(
        self, name: str, property_schema: PropertySchema, schema: CatalogueSchema
    ) -> list[str]:
        """Return descriptions of how the property `name` was dropped, split or binned."""
        learning_filter = property_schema.learning_filter
        if learning_filter and not learning_filter.keeps_ranges and not property_schema.pruned:
            return [_describe_learning_filter(learning_filter)]
        if property_schema.text and (property_schema.pruned or property_schema.has_only_words()):
            return [_describe_words(property_schema.text)]
        if self.count_products("dropped", name) or property_schema.pruned:
            reason = property_schema.dropped or property_schema.pruned
            return [f"dropped: {reason or get_drop_reason_by_name(name)}"]
        notes = [_describe_words(property_schema.text)] if property_schema.text else []
        if any(source.property == name for source in schema.scenes):
            notes.append("its values that are not scenes")
        if split_count := self.count_products("split", name):
            separators = [
                repr(separator)
                for separator in property_schema.separators
                if separator not in DEFAULT_SEPARATORS
            ]
            separator_text = f" at {' and '.join(separators)}" if separators else ""
            notes.append(f"lists split{separator_text} on {_format_product_count(split_count)}")
        if property_schema.cuts:
            bin_edges = ", ".join(f"{edge:.15g}" for edge in property_schema.cuts)
            notes.append(f"ranges cut at {bin_edges} {property_schema.unit}".strip())
        if learning_filter:
            notes.append(_describe_learning_filter(learning_filter))
        if property_schema.presence_source:
            notes.append(
                "having it is not learned from unless keep = true, since "
                f"{property_schema.presence_source} says the same"
            )
        if skipped_count := self.count_products("skipped", name):
            notes.append(
                f"addresses or long texts left out on {_format_product_count(skipped_count)}"
            )
        return notes

    def _check_limits(self, source_name: str) -> None:
        """Raise CatalogueError if there are too many pairs on a product, properties or scenes."""
        if oversized_products := self.top_rows["total", Total.OVERSIZED_PRODUCT_PAIRS]:
            product_id, pair_count = (oversized_products[0][key] for key in ("value", "products"))
            raise CatalogueError(
                f"{source_name}: the product '{product_id}' has {pair_count:,} pairs, and the "
                f"limit is {limits.MAX_PAIRS_PER_PRODUCT:,}. "
                "Remove its longest list, or check --id-column."
            )
        check_property_count(len(self.property_names), source_name)
        scene_rows = self.top_rows["scene", ""]
        scene_count = scene_rows[0]["value_count"] if scene_rows else 0
        if scene_count > limits.MAX_SCENE_COUNT:
            raise CatalogueError(
                f"{source_name} has {scene_count:,} scenes, and the limit is "
                f"{limits.MAX_SCENE_COUNT:,}. Check --scenes, or narrow it as 'Tags=scene:*'."
            )


def build_catalogue_summary(
    statistics: FeatureStatistics,
    context: ReadContext,
    profile: CatalogueProfile,
    schema: CatalogueSchema,
) -> CatalogueSummary:
    """Return the summary of the source that `context` describes, prepared with `schema`."""
    layout = context.layout_detector.detected_layout
    scenes = statistics.summarise_scenes()
    display_names = {normalise_text(column): column for column in context.columns}
    display_names |= {name: column.display_name for name, column in profile.columns.items()}
    scene_columns = [
        display_names[source.property]
        for source in schema.scenes
        if source.property in display_names
    ]
    skipped_rows, loss_warnings = _summarise_skipped_rows(context)
    return CatalogueSummary(
        source=context.source_name,
        layout=context.format_description,
        id_column=layout and layout.id_column,
        title_column=schema.title_column if statistics.get_total(Total.TITLED) else None,
        scene_columns=list(dict.fromkeys(scene_columns)),
        products=statistics.get_total(Total.PRODUCTS),
        labelled=statistics.get_total(Total.LABELLED),
        labelled_without_scenes=statistics.get_total(Total.LABELLED_WITHOUT_SCENES),
        links=sum(scene.links for scene in scenes),
        unconfirmed_links=statistics.get_total(Total.UNCONFIRMED_LINKS),
        without_pairs=statistics.get_total(Total.WITHOUT_PAIRS),
        scenes=scenes,
        properties=statistics.summarise_properties(schema, profile),
        bookkeeping=sorted(context.ignored_columns),
        rows=skipped_rows,
        warnings=[*context.warnings, *loss_warnings],
    )


def _summarise_skipped_rows(context: ReadContext) -> tuple[list[SkippedRowCount], list[str]]:
    """Return the skipped row counts in `context`, and a warning for each possible data loss."""
    entries = [
        (f"{prefix}{reason}", row_count, reason.is_data_loss)
        for prefix, counts in (
            ("", context.skipped_row_counts),
            (f"of {context.link_file_name} ", context.skipped_link_row_counts),
        )
        for reason, row_count in counts.items()
    ]
    skipped_rows, warnings = [], []
    for description, row_count, is_data_loss in sorted(entries):
        skipped_rows.append(SkippedRowCount(reason=description, rows=row_count))
        if is_data_loss:
            warnings.append(f"{skipped_rows[-1]}.")
    return skipped_rows, warnings


def _describe_learning_filter(learning_filter: LearningFilter) -> str:
    """Return a note on what `learning_filter` omits, with the setting that disables it."""
    subject = "exact values " if learning_filter.keeps_ranges else ""
    return (
        f"{subject}not learned from unless catalogue.learn_from has {learning_filter.setting_value}"
    )


def _describe_words(schema: TextSchema) -> str:
    """Return a note that a property gives words, with the amount of text that `schema` ignores."""
    ignored_counts = [
        format_count(len(texts), noun)
        for texts, noun in ((schema.boilerplate, "sentence"), (schema.common_words, "word"))
        if texts
    ]
    if not ignored_counts:
        return "read as words"
    return f"read as words, without {' and '.join(ignored_counts)} that most products share"


def _format_product_count(count: int) -> str:
    return "1 product" if count == 1 else f"{count:,} products"
