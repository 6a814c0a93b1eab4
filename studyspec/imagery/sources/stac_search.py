"""Every item of a STAC API's search, or of a static catalogue. What cannot be had whole stops the run."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from studyspec.addresses import public
from studyspec.errors import in_words, invalid_data, invalid_study
from studyspec.findings import KeyPath
from studyspec.imagery.sources.interface import SceneQuery
from studyspec.imagery.sources.remote import (
    ANONYMOUS,
    Access,
    Unreadable,
    get_json,
    is_remote,
    with_parameters,
)
from studyspec.imagery.sources.stac_items import ITEM_ASSETS, Document, Json, with_item_assets
from studyspec.threads import in_threads

PAGE_SIZE = 100
MOST_EMPTY_PAGES = 20
"""A server that filters after paging sends empty pages between full ones. This many in a row are a loop."""


def read_document(
    location: str, name: str, given: str | None = None, access: Access = ANONYMOUS, kept: bool = False
) -> Document:
    content = (
        get_json(location, access=access, kept=kept)
        if is_remote(location)
        else json.loads(Path(location).read_bytes())
    )
    return Document(content, location, name, given or location, access)


def search(root: Document, collection: str | None, query: SceneQuery) -> list[Document]:
    """By the API's item search, or else by its list of a collection's features, or else by following links."""
    classes = " ".join(root.content.get("conformsTo") or ())
    links = [link for link in root.links("search") if "json" in link.get("type", "json")]
    searches, features = bool(links) or "item-search" in classes, root.links("items")
    if not (searches or features or "ogcapi-features" in classes):
        return crawl(root, collection, query.at)
    if features and collection in (None, root.content.get("id")):
        searches, url = False, root.follow(features[0]["href"])
    elif collection is None:
        raise invalid_study("a search needs a `collection`, or the entry a `sensor`", at=query.at)
    else:
        below = "search" if searches else f"collections/{quote(collection)}/items"
        url = root.follow(
            links[0]["href"] if links else f"{urlsplit(root.location).path.rstrip('/')}/{below}"
        )
    post = searches and (not links or any(link.get("method", "POST") == "POST" for link in links))
    wanted: Json = {"limit": PAGE_SIZE, **({"collections": [collection]} if searches else {})}
    if any(query.days):
        first, last = query.days
        wanted["datetime"] = (
            f"{f'{first}T00:00:00Z' if first else '..'}/{f'{last}T23:59:59Z' if last else '..'}"
        )
    found = in_threads(
        lambda box: _whole(url, wanted | {"bbox": box}, post, root), query.boxes(), remote=True
    )
    return _with_collections([item for items in found for item in items])


def _whole(url: str, wanted: Json, post: bool, root: Document) -> list[Document]:
    """A search that ends on a full page, with no total, may have been cut short. Smaller pages show whether it was."""
    first, body = _first_page(url, wanted, post, root)
    items, last = _pages(first, body)
    if _matched(first.content) is not None or not _is_full(last.content, wanted["limit"]):
        return items
    smaller = max(len(last.content["features"]) - 1, 1)
    first, body = _first_page(url, wanted | {"limit": smaller}, post, root)
    again, last = _pages(first, body)
    if len(again) < len(items) or (not first.links("next") and _is_full(last.content, smaller)):
        raise _cut_short(last, len(items))
    return again


def _is_full(page: Json, asked: int | None = None) -> bool:
    """A server may state a limit of its own, below the one that was asked for."""
    return len(page["features"]) == ((page.get("context") or {}).get("limit") or asked)


def _cut_short(page: Document, count: int) -> Unreadable:
    return Unreadable(
        f"{page.name} ends on a full page after {count:,} items, with no `next` link and no total, so there may "
        "be more. Narrow the `window`, or save the items as files and name those under `scenes`"
    )


def _with_collections(items: list[Document]) -> list[Document]:
    """Each item with the `item_assets` of the collection that it links to. A file's link is followed only to a file."""
    known: dict[str, Json] = {}

    def inherit(item: Document) -> Document:
        link = next(iter(item.links("collection")), None)
        if link is None or ITEM_ASSETS in item.content:
            return item
        location, name = item.resolve(link["href"])
        if name not in known:
            known[name] = {}
            try:
                if is_remote(item.location) or ("://" not in location and Path(location).is_file()):
                    known[name] = read_document(location, name, item.given, item.access).content
            except Unreadable as error:
                if error.status not in (401, 403, 404, 410):
                    raise
        return with_item_assets(item, known[name].get(ITEM_ASSETS))

    return list(map(inherit, items))


def _first_page(url: str, wanted: Json, post: bool, root: Document) -> tuple[Document, Json | None]:
    """With the body that was posted for it. An API must answer GET, and need not answer POST."""
    if post:
        try:
            return replace(
                root, content=get_json(url, wanted, access=root.access), location=url, name=public(url)
            ), wanted
        except Unreadable as error:
            if error.status not in (403, 404, 405, 501):
                raise
    flat = {key: ",".join(map(str, item)) if isinstance(item, list) else item for key, item in wanted.items()}
    return read_document(with_parameters(url, flat), public(url), root.given, root.access), None


def _pages(page: Document, body: Json | None) -> tuple[list[Document], Document]:
    """The items of this page and of all that follow it, and the last page."""
    items: dict[tuple[object, object], Document] = {}
    asked: set[str] = set()
    headers: dict[str, str] = {}
    matched, empty = _matched(page.content), 0
    while True:
        if not isinstance(features := page.content.get("features"), list):
            raise Unreadable(f"Page {len(asked) + 1} of {page.name} is not a list of items")
        before = len(items)
        items |= {(each.get("collection"), each["id"]): _item(each, page) for each in features}
        fruitless, empty = len(items) == before, 0 if features else empty + 1
        link = next(iter(page.links("next")), None)
        if link is None or (fruitless and matched is not None and len(items) >= matched):
            break
        url, merge = page.follow(link["href"]), link.get("merge")
        posted = (body or {}) if merge or "body" not in link else {}
        body = posted | (link.get("body") or {}) if link.get("method", "GET").upper() == "POST" else None
        headers = (headers if merge else {}) | (link.get("headers") or {})
        request = json.dumps([url, body, headers], sort_keys=True)
        if request in asked and matched is not None and len(items) >= matched:
            break
        if request in asked or (features and fruitless) or empty > MOST_EMPTY_PAGES:
            raise Unreadable(f"The pages of {page.name} go round in a loop, after {len(items):,} items")
        asked.add(request)
        page = replace(page, content=get_json(url, body, headers, page.access), location=url)
    if matched is not None and len(items) < matched:
        raise Unreadable(f"{page.name} says that {matched:,} items match, but its pages hold {len(items):,}")
    return list(items.values()), page


def require_every_page(documents: list[Document], at: KeyPath) -> None:
    """Pages that were saved from a search must add up to all of it."""
    pages = [each for each in documents if "features" in each.content and not is_remote(each.location)]
    held: dict[int | None, set[str]] = {None: set()}
    for page in pages:
        held.setdefault(_matched(page.content), set()).update(item["id"] for item in page.content["features"])
    ended = not all(page.links("next") for page in pages)
    paged = any(page.links("next") for page in pages)
    for page in pages:
        matched = _matched(page.content)
        count = len(held[matched] | held[None])
        if matched is None and not paged and _is_full(page.content):
            raise invalid_data(
                f"`{page.name}` is a full page of a search, with no `next` link and no total, so there may be more",
                "Search again with a higher limit. If these items are all that you want, delete its `context`.",
                at,
            )
        if (page.links("next") and not ended) if matched is None else count < matched:
            raise invalid_data(
                f"`{page.name}` is one page of a search, and the files hold only {count:,} of its "
                + ("items" if matched is None else f"{matched:,} items"),
                "Save every page, or search with `scenes: {stac: URL}`.\n"
                "If these items are all that you want, delete the file's `next` link and its count of matches.",
                at,
            )


def _matched(page: Json) -> int | None:
    stated = page.get("numberMatched", (page.get("context") or {}).get("matched"))
    return stated if isinstance(stated, int) else None


def _item(content: Json, page: Document) -> Document:
    """Its relative links start from its own address, where it gives one."""
    own = (link["href"] for link in replace(page, content=content).links("self"))
    location = page.follow(next(filter(is_remote, own), page.location))
    return replace(page, content=content, location=location, name=public(location))


def crawl(root: Document, collection: str | None, at: KeyPath) -> list[Document]:
    """The items in or below a document. Of a catalogue with collections, those of the one that is named.

    A catalogue's links may go on in a `next` page.
    """
    found: list[tuple[set[str], Document]] = []
    seen, known = {root.name}, set()
    empty = 0
    level: list[tuple[set[str], Document]] = [(set(), root)]
    while level:
        following = []
        for within, document in level:
            content = document.content
            if not _is_catalogue(content):
                items = (with_item_assets(each, content.get(ITEM_ASSETS)) for each in _items_in(document))
                found += [
                    ({*within, *filter(None, [each.content.get("collection")])}, each) for each in items
                ]
                continue
            if content.get("type") == "Collection" or content.get("id") == collection:
                within = within | {content["id"]}
                known |= within
            other = collection and within and collection not in within
            listed = (*document.links("child"), *document.links("item"))
            if document.links("next"):
                empty += all(document.resolve(link["href"])[1] in seen for link in listed)
            if empty > MOST_EMPTY_PAGES:
                raise invalid_data(f"the pages of `{document.name}` go on with nothing new", at=at)
            for link in (
                *document.links("next"),
                *document.links("child"),
                *(() if other else document.links("item")),
            ):
                location, name = document.resolve(link["href"])
                if not is_remote(location) and ("://" in location or not Path(location).is_file()):
                    raise invalid_data(f"`{document.name}` links to `{name}`, which is not a file", at=at)
                if name not in seen:
                    seen.add(name)
                    following.append((within, location, name, content.get(ITEM_ASSETS)))
        remote = any(is_remote(location) for _, location, *_ in following)
        level = in_threads(
            lambda link: (
                link[0],
                with_item_assets(read_document(link[1], link[2], root.given, root.access), link[3]),
            ),
            following,
            remote,
        )
    known = known.union(*(within for within, _ in found))
    hint = f"It has {in_words(f'`{name}`' for name in sorted(known)[:20])}."
    if collection and known and collection not in known:
        raise invalid_data(f"`{root.name}` has no collection `{collection}`", f"{hint} Set `collection`.", at)
    own = {item.content.get("collection") for _, item in found} - {None}
    if collection is None and len(own) > 1 and _is_catalogue(root.content):
        hint += " Name one with `collection` in a search, or give its own file as `scenes`."
        raise invalid_data(f"`{root.name}` holds several collections", hint, at)
    return _with_collections(
        [item for within, item in found if not (collection and known) or collection in within]
    )


def _is_catalogue(content: Json) -> bool:
    return content.get("type") in ("Catalog", "Collection")


def _items_in(document: Document) -> Iterator[Document]:
    """A page at an address is followed to its end. Those in files are left to `require_every_page`."""
    if "features" not in document.content:
        yield document
    elif is_remote(document.location) and (document.links("next") or _matched(document.content)):
        yield from _pages(document, None)[0]
    elif is_remote(document.location) and _is_full(document.content):
        raise _cut_short(document, len(document.content["features"]))
    else:
        yield from (replace(document, content=each) for each in document.content["features"])
