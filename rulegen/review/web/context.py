"""The context of one request: its reviewer, language and snapshot."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Path, Request
from fastapi.responses import HTMLResponse

from rulegen.errors import WorkspaceError
from rulegen.i18n.messages import (
    Language,
    LocalisedError,
    LocalisedMessage,
    PluralMessage,
    ResourceNotFoundError,
)
from rulegen.links.label_queue.context import QueueContext
from rulegen.review.product_directory import ProductDirectory
from rulegen.review.product_index import RowIndices
from rulegen.review.question_cards import build_rule_questions
from rulegen.review.seen_metrics import get_seen_metrics
from rulegen.review.snapshot import ReviewSnapshot, SnapshotCache
from rulegen.review.web.access import AccessPolicy
from rulegen.review.web.rendering import get_template_environment
from rulegen.selection.live_precision import LiveEstimate
from rulegen.store import StoredRule
from rulegen.store.accounts import AccountRepository
from rulegen.store.live_precision import LivePrecisionRepository
from rulegen.store.questions import Question
from rulegen.store.reviews import CommentRepository
from rulegen.text.normalisation import clean_text

LANGUAGE_COOKIE = "rulegen_language"
RULE_ID_PATTERN = "^r[0-9a-f]{12}$"


CookiePurpose = Literal["session", "device"]


class AuthenticationError(LocalisedError):
    """The request has no valid credentials."""


class RequestContext:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.snapshot_cache: SnapshotCache = request.app.state.snapshot_cache
        self.access: AccessPolicy = request.app.state.access
        self.store = self.snapshot_cache.store
        self.accounts = AccountRepository(self.store.database)
        self.comments = CommentRepository(self.store.database)
        self.reviewer = ""
        self.language = select_language(request)

    @property
    def client_address(self) -> str:
        return self.request.client.host if self.request.client else ""

    def get_cookie_name(self, purpose: CookiePurpose) -> str:
        """Return a name for this store and port, since all ports of a host share its cookies."""
        scope = f"{self.request.headers.get('host', '').lower()} {self.store.database.name}"
        return f"rulegen_{purpose}_{hashlib.blake2b(scope.encode(), digest_size=6).hexdigest()}"

    def get_cookie(self, purpose: CookiePurpose) -> str:
        return self.request.cookies.get(self.get_cookie_name(purpose), "")

    @cached_property
    def snapshot(self) -> ReviewSnapshot:
        return self.snapshot_cache.get_snapshot()

    @cached_property
    def product_directory(self) -> ProductDirectory:
        return self.snapshot.run_data.get_product_directory()

    @cached_property
    def reviewer_scores(self) -> dict[str, int]:
        """The scores that this reviewer has given, by rule id."""
        return self.snapshot_cache.changes.get_reviewer_scores(self.reviewer)

    def refresh_snapshot(self) -> bool:
        """Replace `snapshot` with the latest one, and return whether that has another run."""
        previous_run_id = self.snapshot.run.id
        self.snapshot = self.snapshot_cache.get_snapshot()
        return self.snapshot.run.id != previous_run_id

    @cached_property
    def queue(self) -> QueueContext:
        return self.request.app.state.label_queue_cache.create_context(self.snapshot)

    @cached_property
    def live_estimates(self) -> LivePrecisionRepository:
        """The stored estimates of live precision, after any update that they needed."""
        self.request.app.state.label_queue_cache.refresh_estimates(self.snapshot)
        return self.store.live_precision

    @cached_property
    def overall_estimate(self) -> LiveEstimate:
        return self.live_estimates.load_estimate() or LiveEstimate()

    @property
    def pinned_ids(self) -> list[str]:
        """The ids of the items that the browser keeps in view, whatever the filters."""
        encoded_ids = self.request.headers.get("x-pinned-items", "").split()
        return list(dict.fromkeys(map(unquote, encoded_ids)))

    @property
    def is_continued_visit(self) -> bool:
        """Whether the browser refreshes or returns to a list that it has displayed."""
        return "x-pinned-items" in self.request.headers

    def add_pinned_items[Item](
        self, page_items: Sequence[Item], items_by_id: Mapping[str, Item]
    ) -> list[Item]:
        """Return `page_items`, and the other items of `items_by_id` that the browser has pinned.

        An item that was just scored or commented on stays in view, although a filter excludes it.
        """
        pinned_items = map(items_by_id.get, self.pinned_ids)
        return [*page_items, *(item for item in pinned_items if item and item not in page_items)]

    def build_seen_values(self, rules: Iterable[StoredRule]) -> dict[str, dict[str, Any]]:
        """Return the `data-seen` value of an item with `rules`, which its actions send back."""
        return {
            stored.id: {
                "revision": stored.revision,
                "metrics": vars(get_seen_metrics(self.snapshot, stored)),
            }
            for stored in rules
        }

    def build_rule_questions(self, rule_id: str, rows: RowIndices) -> list[Question]:
        """Return a question about the scene of the rule `rule_id` for each product in `rows`."""
        rule = self.get_rule(rule_id).rule
        return build_rule_questions(self.store, self.snapshot.index, rule, rows)

    def find_picture_urls(self, product_ids: Iterable[str]) -> dict[str, str]:
        """Return the URL of the picture of each of `product_ids`, or "" if it has none.

        The result is empty unless pictures are enabled and the run has one.
        """
        if not self.access.shows_pictures:
            return {}
        return self.product_directory.find_picture_urls(list(product_ids))

    def get_rule(self, rule_id: str) -> StoredRule:
        """Return the rule `rule_id`, current or not, or raise `ResourceNotFoundError`."""
        if rule_id in self.snapshot.rules:
            return self.snapshot.rules[rule_id]
        try:
            return self.store.rules.get([rule_id])[0]
        except WorkspaceError as error:
            if error.__cause__:
                raise
            raise ResourceNotFoundError("No rule has the id {id}.", id=rule_id) from None

    def translate(self, message_id: str, /, **parameters: Any) -> str:
        return LocalisedMessage(message_id, **parameters).render(self.language)

    def translate_plural(self, singular_id: str, plural_id: str, count: int) -> str:
        return PluralMessage(singular_id, plural_id, count).render(self.language)

    def render_page(
        self, template_name: str, status_code: int = 200, /, **variables: Any
    ) -> HTMLResponse:
        """Render `template_name` with `variables`, and with this object as `context`."""
        template = get_template_environment(self.language).get_template(f"{template_name}.html")
        return HTMLResponse(template.render(context=self, **variables), status_code)


def select_language(request: Request) -> Language:
    """Return the language that the user of `request` chose, or else that of their browser."""
    name = request.cookies.get(LANGUAGE_COOKIE) or request.headers.get("accept-language", "")
    return "zh" if name.lower().startswith("zh") else "en"


def _authenticate_request(request: Request) -> RequestContext:
    """Return the context of `request` with its reviewer, or raise `AuthenticationError`."""
    context = RequestContext(request)
    access = context.access
    if access.local_reviewer:
        context.reviewer = access.local_reviewer
    elif access.proxy_header:
        # With two headers, the first may be the client's, which a misconfigured proxy forwarded.
        names = request.headers.getlist(access.proxy_header)
        if len(names) == 1 and access.is_trusted_proxy(context.client_address):
            context.reviewer = clean_text(names[0].encode("latin-1").decode(errors="replace"))
        if not context.reviewer:
            raise AuthenticationError("Open the app through the proxy that signs people in.")
    elif name := context.accounts.get_session_user(context.get_cookie("session")):
        context.reviewer = name
    else:
        raise AuthenticationError("You are not signed in. Reload the page to sign in.")
    # The tabs of a browser share one session, which another tab may have replaced.
    displayed_reviewer = unquote(request.headers.get("x-displayed-reviewer", ""))
    if displayed_reviewer not in ("", context.reviewer):
        raise AuthenticationError(
            "You are now signed in as {reviewer}, not as {displayed}. Nothing was changed.",
            reviewer=context.reviewer,
            displayed=displayed_reviewer,
        )
    return context


AuthenticatedContext = Annotated[RequestContext, Depends(_authenticate_request)]
RuleIdPathParameter = Annotated[str, Path(pattern=RULE_ID_PATTERN)]
