"""`RuleClassifier`, the rule learner as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from rulegen.catalogue.frames import build_frame_sample, prepare_frame
from rulegen.catalogue.sample import Sample, Scene
from rulegen.catalogue.sampling import MIN_PRODUCTS_PER_PAIR
from rulegen.catalogue.validation import MIN_LABELLED_COUNT
from rulegen.config.loading import load_settings
from rulegen.config.settings import Settings
from rulegen.errors import SettingsError
from rulegen.mining.learner import learn_rules
from rulegen.rules.matching import RuleMatcher
from rulegen.selection.results import MeasuredRule, SelectionResult
from rulegen.store.listing import RULE_COLUMNS, rule_to_structured_dict
from rulegen.store.records import Measurement, StoredRule
from rulegen.text.normalisation import normalise_text

_SETTING_PARAMETERS = (
    "target_precision",
    "min_confidence",
    "min_hits",
    "max_body",
    "rule_language",
)
_REVIEW_COLUMNS = [
    *("status", "unlabelled_matches", "unlike_share", "score", "decay", "held_back"),
    *("returned_links", "removed_links", "removal_rate", "mapping"),
]


class RuleClassifier(ClassifierMixin, BaseEstimator):
    """Learns `conditions => class` rules from a data frame or an array, with no workspace.

    `target_precision`, `min_confidence`, `min_hits`, `max_body` and `rule_language` are the
    settings of those names, and None is their default. `settings` holds any others, by dotted key.
    `random_state` gives the setting `seed`.

    After `fit`, `rules_` is a frame of the rules, and `precision_` and `coverage_` are what they
    are expected to reach on unseen rows.
    """

    def __init__(
        self,
        *,
        target_precision: float | None = None,
        min_confidence: float | None = None,
        min_hits: int | None = None,
        max_body: int | None = None,
        rule_language: str | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.target_precision = target_precision
        self.min_confidence = min_confidence
        self.min_hits = min_hits
        self.max_body = max_body
        self.rule_language = rule_language
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn rules from `X`. `y` has a class for each row, or a 0/1 column for each label."""
        settings = self._load_settings()
        frame = self._validate_frame(X, reset=True)
        links, names = self._encode_target(y)
        check_consistent_length(frame, links)
        scenes = _build_scenes(names, links.sum(axis=0))
        sample, self._schema = build_frame_sample(
            frame,
            csr_array(links),
            scenes,
            settings.catalogue,
            min(MIN_PRODUCTS_PER_PAIR, settings.min_hits),
        )
        selection = _select_rules(sample, settings)
        self._rules = [measured.rule for measured in selection.candidates]
        class_indices = {scene.key: index for index, scene in enumerate(scenes)}
        self._rule_classes = np.array([class_indices[rule.scene] for rule in self._rules], int)
        self._rule_probabilities = np.array(list(map(_get_probability, selection.candidates)))
        self._fit_default_probabilities(self._score_classes(frame) > 0, links)
        self.rules_ = _build_rule_frame(selection.candidates)
        self.precision_ = selection.precision.value if selection.precision else None
        self.coverage_ = selection.coverage
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (row_count, class_count) probabilities of `classes_` for the rows of `X`.

        A class with a matching rule gets the highest expected confidence of those rules. Rows sum
        to 1 unless the target is multi-label.
        """
        check_is_fitted(self)
        scores = self._score_classes(self._validate_frame(X, reset=False))
        if self._is_multi_label:
            return np.where(scores > 0, scores, self._unmatched_rates)
        # The matched classes share the highest score, and the others share the remainder.
        max_scores = scores.max(axis=1, keepdims=True)
        other_weights = np.where(scores > 0, 0, self._unmatched_rates)
        probabilities = max_scores * _normalise_rows(scores)
        probabilities += (1 - max_scores) * _normalise_rows(other_weights)
        return np.where(max_scores > 0, _normalise_rows(probabilities), self._default_distribution)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of `X`, or its labels with over 0.5."""
        probabilities = self.predict_proba(X)
        if self._is_multi_label:
            return (probabilities > 0.5).astype(self._label_dtype)
        return self.classes_[probabilities.argmax(axis=1)]

    def _load_settings(self) -> Settings:
        overrides = dict(self.settings or {})
        for name in _SETTING_PARAMETERS:
            if (value := getattr(self, name)) is not None:
                overrides[name] = value.item() if isinstance(value, np.generic) else value
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        settings = load_settings(overrides={"seed": seed} | overrides)
        if settings.catalogue.scenes or settings.catalogue.links:
            raise SettingsError("Remove catalogue.scenes and catalogue.links: `y` has the classes.")
        return settings

    def _validate_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Return `X` as a frame with the column names of `fit`, which `reset` sets."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if X.empty:
                raise ValueError(f"X has the shape {X.shape}, and needs a row and a column.")
        else:
            X = pd.DataFrame(
                validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            )
        default_names = [f"x{index}" for index in range(X.shape[1])]
        return X.set_axis(getattr(self, "feature_names_in_", default_names), axis="columns")

    def _encode_target(self, y: Any) -> tuple[np.ndarray, list[str]]:
        """Set `classes_`, and return `y` as a (row_count, class_count) mask, and class names."""
        if y is None:
            raise ValueError("RuleClassifier requires y to be passed, but the target y is None.")
        column_names = getattr(y, "columns", None)
        y = check_array(
            y.toarray() if issparse(y) else y, dtype=None, ensure_2d=False, input_name="y"
        )
        check_classification_targets(y)
        self._is_multi_label = type_of_target(y) == "multilabel-indicator"
        if self._is_multi_label:
            self.classes_ = np.arange(y.shape[1])
            self._label_dtype = y.dtype
            return y == 1, list(map(str, self.classes_ if column_names is None else column_names))
        self.classes_, indices = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        return indices[:, None] == np.arange(len(self.classes_)), list(map(str, self.classes_))

    def _score_classes(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the (row_count, class_count) highest probability of a matching rule, or 0."""
        scores = np.zeros((len(frame), len(self.classes_)))
        if self._rules:
            matches = RuleMatcher(self._rules).match_products(prepare_frame(frame, self._schema))
            rules, rows = matches.nonzero()
            cells = rows, self._rule_classes[rules]
            np.maximum.at(scores, cells, self._rule_probabilities[rules])
        return scores

    def _fit_default_probabilities(self, is_matched: np.ndarray, links: np.ndarray) -> None:
        """Estimate the frequency of each class where none of its rules, or no rule, matches.

        Both arguments are (row_count, class_count) masks. The class priors count as one more row.
        """
        priors = (links.sum(axis=0) + 0.5) / (len(links) + 1)
        unmatched_link_counts = (links & ~is_matched).sum(axis=0)
        self._unmatched_rates = (unmatched_link_counts + priors) / ((~is_matched).sum(axis=0) + 1)
        weights = links[~is_matched.any(axis=1)].sum(axis=0) + priors
        self._default_distribution = weights / weights.sum()


def _build_scenes(names: list[str], link_counts: np.ndarray) -> list[Scene]:
    """Return a scene for each class. Classes such as `A` and `a` get distinct keys."""
    keys = list(map(normalise_text, names))
    if len(set(keys)) < len(keys) or not all(keys):
        keys = [f"{key} #{index}" for index, key in enumerate(keys)]
    return list(map(Scene, keys, names, link_counts.tolist(), strict=True))


def _select_rules(sample: Sample, settings: Settings) -> SelectionResult:
    """Return what the learner selects from `sample`, and warn if that is no rule."""
    row_count = len(sample.group)
    selection = SelectionResult(candidates=[], scenes=[], precision=None, coverage=0)
    if row_count < MIN_LABELLED_COUNT:
        reason = f"X has {row_count} rows, and learning needs {MIN_LABELLED_COUNT}"
    elif not sample.pairs:
        reason = "no value, word or range of X distinguishes several rows from the others"
    elif not any(0 < scene.links < row_count for scene in sample.scenes):
        reason = "y is the same in every row"
    else:
        selection = learn_rules(sample, settings)
        reason = "none reaches min_hits, min_confidence and target_precision"
    if not selection.candidates:
        warnings.warn(
            f"No rule was learned: {reason}. Predictions are the class frequencies.", stacklevel=3
        )
    return selection


def _get_probability(measured: MeasuredRule) -> float:
    """Return the expected confidence of `measured`, within the bounds of a Laplace estimate."""
    counts, estimate = measured.counts, measured.expected_confidence
    confidence = estimate.value if estimate else counts.confidence
    margin = 1 / (counts.matches + 2)
    return min(max(confidence, margin), 1 - margin)


def _normalise_rows(weights: np.ndarray) -> np.ndarray:
    """Return `weights` with each row scaled to sum to 1. A row of zeros is unchanged."""
    sums = weights.sum(axis=1, keepdims=True)
    return weights / np.where(sums > 0, sums, 1)


def _build_rule_frame(candidates: list[MeasuredRule]) -> pd.DataFrame:
    """Return `candidates` with the columns of `Project.rules` that need no workspace."""
    rows = []
    for measured in sorted(candidates, key=lambda item: (item.rule.scene, -item.counts.hits)):
        measurement = Measurement("", "candidate", measured.counts, measured.expected_confidence)
        stored = StoredRule(measured.rule.id, measured.rule, "candidate", 0, measurement)
        rows.append(rule_to_structured_dict(stored))
    return pd.DataFrame(rows, columns=[*RULE_COLUMNS, "conditions"]).drop(columns=_REVIEW_COLUMNS)
