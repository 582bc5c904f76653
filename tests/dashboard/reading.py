"""Reads pages without a browser."""

import json
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from tests.support.servers import PROJECT

PAGES = f"/projects/{PROJECT}"


class Document(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.url = str(response.url)
        self.elements, self.figures, self.options, self._words = [], [], [], []
        self._in_script, self._select = False, None
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.elements.append((tag, attributes))
        self._in_script = tag == "script"
        self._words.append(" " if tag in ("td", "th", "dd", "dt", "p", "div", "li") else "")
        if tag == "select":
            self._select = attributes["name"]
        elif tag == "option" and self._select and attributes["value"]:
            self.options.append((self._select, attributes["value"]))

    def handle_endtag(self, tag):
        self._in_script = False
        self._select = None if tag == "select" else self._select

    def handle_data(self, data):
        self.figures.append(json.loads(data)) if self._in_script else self._words.append(data)

    def urls(self):
        return [a[name] for _, a in self.elements for name in ("href", "src", "action") if name in a]

    def ways_on(self):
        """Where its links and its selects lead."""
        yield from (urljoin(self.url, a["href"]).partition("#")[0] for tag, a in self.elements if tag == "a")
        query = dict(parse_qsl(urlsplit(self.url).query))
        yield from (urljoin(self.url, f"?{urlencode({**query, name: value})}") for name, value in self.options)


def read(server, path="", status=200, **params):
    response = server.http.get(PAGES + path, params=params)
    assert response.status_code == status, response.text
    return Document(response)


def crawl(http, start, each=5):
    """Follow links and selects: to a few pages of each kind, by path and by the names in the query."""
    queue, seen, kinds = [str(http.base_url.join(start))], set(), {}
    for url in queue:
        parts = urlsplit(url)
        section, _, rest = parts.path.partition(f"{PAGES}/")[2].partition("/")
        names = frozenset(name for name, _ in parse_qsl(parts.query))
        kind = kinds.setdefault((section, bool(rest), names), [])
        is_wanted = len(kind) < (each * 3 if len(names) < 2 else each if len(names) == 2 else 0)
        if url in seen or not is_wanted or not url.startswith(queue[0]):
            continue
        seen.add(url)
        kind.append(url)
        response = http.get(url)
        assert response.status_code == 200, f"{url}: {response.text[-600:]}"
        yield (document := Document(response))
        queue += document.ways_on()
