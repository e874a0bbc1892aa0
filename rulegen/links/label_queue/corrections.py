"""The changes to the shop that answers call for: a yes adds a link, and a no removes one."""

from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from rulegen.io.parquet import read_parquet_batches
from rulegen.links.finder import LABEL_RULE_ID, MATCH_SCHEMA, SUGGESTION_RULE_ID
from rulegen.links.keys import KeyIndex
from rulegen.links.link_files import build_link_table
from rulegen.store import Store
from rulegen.store.links import Link
from rulegen.store.questions import Question, QuestionKind
from rulegen.workspace import Run, artifacts


class AnsweredLinks:
    """The links of some questions, indexed by product."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self._questions: dict[str, dict[str, Question]] = defaultdict(dict)
        for question in questions:
            self._questions[question.product_id][question.scene] = question
        self._product_ids = pa.array(list(self._questions), pa.string())

    def __bool__(self) -> bool:
        return bool(self._questions)

    def list_questions(self, products: pa.RecordBatch) -> list[tuple[Question, bool]]:
        """Return each question about `products`, and whether its product has the link."""
        products = products.filter(pc.is_in(products["id"].cast(pa.string()), self._product_ids))
        return [
            (question, scene in product["scenes"])
            for product in products.select(["id", "scenes"]).to_pylist()
            for scene, question in self._questions[product["id"]].items()
        ]


class ApprovedLinks(AnsweredLinks):
    """The links that a person answered yes to, for `apply` to write.

    A link that people had already made is omitted: if it is missing, they deleted it later.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store.questions.list_standing("yes", is_manual_link=False))

    def find_links(self, products: pa.RecordBatch, rule_links: pa.Table) -> pa.Table:
        """Return the links of `products` that are not in `rule_links`, as `MATCH_SCHEMA`."""
        rule_links = rule_links.filter(pc.is_in(rule_links["product_id"], self._product_ids))
        predicted = {(link["product_id"], link["scene"]) for link in rule_links.to_pylist()}
        rows = [
            {
                "product_id": question.product_id,
                "scene": question.scene,
                "rule_id": SUGGESTION_RULE_ID
                if question.kind == QuestionKind.SUGGESTION
                else LABEL_RULE_ID,
                "other_rule_ids": "",
                "scene_name": question.shown_scene,
                "is_present": is_present,
            }
            for question, is_present in self.list_questions(products)
            if question.link not in predicted
        ]
        return pa.Table.from_pylist(rows, MATCH_SCHEMA)


class RejectedLinks(AnsweredLinks):
    """The links that people made and a person then answered no to, until the shop drops them."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.questions.list_standing("no", is_manual_link=True))

    def find_present(self, products: Iterable[pa.RecordBatch], predicted: KeyIndex) -> pa.Table:
        """Return the links that `products` still have and `predicted` lacks, as `LINK_SCHEMA`."""
        rows = [
            (question.product_id, question.shown_scene, LABEL_RULE_ID)
            for batch in products
            for question, is_present in self.list_questions(batch)
            if is_present and question.link not in predicted
        ]
        return build_link_table(sorted(rows))

    def find_absent(self, products: Iterable[pa.RecordBatch]) -> list[Link]:
        """Return the links whose product is in `products`, and lacks them."""
        return [
            question.link
            for batch in products
            for question, is_present in self.list_questions(batch)
            if not is_present
        ]


def settle_rejected_links(run: Run, store: Store) -> None:
    """Stop listing the rejected links that `run` lacks, so that people can add them again."""
    if rejected_links := RejectedLinks(store):
        products = read_parquet_batches(run.get_path(artifacts.PRODUCTS), ["id", "scenes"])
        store.questions.clear_manual_links(rejected_links.find_absent(products))
