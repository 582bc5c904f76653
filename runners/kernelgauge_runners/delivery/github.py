"""The few calls to GitHub's REST API that report a check: a commit status, and one comment on a pull request."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import httpx

from kernelgauge import __version__
from kernelgauge.errors import UserError

State = Literal["error", "failure", "success"]

COMMENT_BYTES = 65_536  # GitHub counts characters, of which there are never more

_DESCRIPTION_LENGTH = 140
_TRIES = 4
_LONGEST_WAIT = 300.0  # seconds in all; a job must not idle until an hourly limit is reset
_SECONDARY_LIMIT_WAIT = 60.0
_MOST_PAGES = 100
_FOUR_BYTES = re.compile("[\U00010000-\U0010ffff]")  # in UTF-8, which a status may not have
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)


class GitHubError(UserError):
    """GitHub refused, with `status`, or was not reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class GitHub:
    """One repository."""

    def __init__(self, api: str, repository: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        if not _REPOSITORY.fullmatch(repository):
            raise GitHubError("GITHUB_REPOSITORY must be OWNER/NAME.")
        if not (token.isascii() and token.isprintable()):
            raise GitHubError("GITHUB_TOKEN has characters that no token has.")
        self._api = api.rstrip("/")
        self._repository = f"{self._api}/repos/{repository}"
        self._sleep, self._waited = sleep, 0.0
        self._headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "User-Agent": f"kernelgauge/{__version__}",
            "X-GitHub-Api-Version": "2022-11-28",
        }

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> GitHub | None:
        token, repository = environ.get("GITHUB_TOKEN", "").strip(), environ.get("GITHUB_REPOSITORY")
        if not (token and repository):
            return None
        return cls(environ.get("GITHUB_API_URL") or "https://api.github.com", repository, token)

    def set_status(self, sha: str, context: str, state: State, description: str, url: str | None) -> None:
        description = _FOUR_BYTES.sub("?", description)
        if len(description) > _DESCRIPTION_LENGTH:
            description = f"{description[: _DESCRIPTION_LENGTH - 1]}…"
        status = {"state": state, "context": context, "description": description, "target_url": url}
        self._request("POST", f"{self._repository}/statuses/{_checked_sha(sha)}", status)

    def head_of(self, pull_request: int) -> str:
        return str(_field(_json(self._request("GET", f"{self._repository}/pulls/{pull_request}")), "head", "sha"))

    def merged_as(self, sha: str) -> int | None:
        """The pull request that brought a commit to its branch. Only GitHub knows that after a rebase."""
        found = self._items(f"{self._repository}/commits/{_checked_sha(sha)}/pulls")
        numbers = (_field(one, "number") for one in found if _field(one, "merged_at"))
        return next((number for number in numbers if isinstance(number, int)), None)

    def keep_comment(self, pull_request: int, marker: str, text: str) -> None:
        """Leave one comment of ours that begins with `marker`. An edit notifies nobody."""
        comments, body = f"{self._repository}/issues/{pull_request}/comments", {"body": marker + text}
        for attempt in range(_TRIES):
            ours = self._own_comments(comments, marker)
            try:
                if not ours:
                    self._request("POST", comments, body, repeatable=False)
                elif _field(ours[0], "body") != body["body"]:
                    self._request("PATCH", self._comment_url(ours[0]), body)
                for twin in ours[1:]:  # two jobs both found none
                    self._request("DELETE", self._comment_url(twin))
                return
            except GitHubError as error:
                # A failed creation may have happened all the same, and a comment may be deleted meanwhile: look again.
                if attempt == _TRIES - 1 or not (error.status == 404 if ours else _is_passing(error.status)):
                    raise
                self._sleep(2.0**attempt)

    def _own_comments(self, url: str, marker: str) -> list[Any]:
        """Anyone can write the marker, and a token with write access can edit anyone's comment."""
        marked = [one for one in self._items(url) if str(_field(one, "body")).startswith(marker)]
        if not marked:
            return []
        try:
            login = _field(_json(self._request("GET", f"{self._api}/user")), "login")
        except GitHubError as error:
            if error.status != httpx.codes.FORBIDDEN:
                raise
            return [one for one in marked if _field(one, "user", "type") == "Bot"]  # an App's token has no user
        return [one for one in marked if _field(one, "user", "login") == login]

    def _comment_url(self, comment: Any) -> str:
        return f"{self._repository}/issues/comments/{_field(comment, 'id')}"

    def _items(self, url: str) -> Iterator[Any]:
        following: str | None = f"{url}?per_page=100"
        for _ in range(_MOST_PAGES):
            if following is None:
                return
            if not following.startswith(f"{self._api}/"):
                raise GitHubError("GitHub's next page is on another site, where the token must not go.")
            response = self._request("GET", following)
            yield from page if isinstance(page := _json(response), list) else ()
            following = response.links.get("next", {}).get("url")

    def _request(self, method: str, url: str, body: Any = None, *, repeatable: bool = True) -> httpx.Response:
        attempt = 0
        while True:
            try:
                # A renamed repository redirects. httpx sends the token to no other site.
                response = httpx.request(
                    method, url, json=body, headers=self._headers, timeout=30, follow_redirects=True
                )
            except (httpx.HTTPError, httpx.InvalidURL) as problem:
                error, pause = GitHubError(f"Cannot reach GitHub: {str(problem) or type(problem).__name__}."), None
            else:
                if response.is_success:
                    return response
                reason = _reason(response)
                error = GitHubError(f"GitHub answered {response.status_code}: {reason}.", response.status_code)
                pause = _limit_pause(response, reason, attempt)
            if pause is None and repeatable and _is_passing(error.status):
                pause = 2.0**attempt
            attempt += 1
            if pause is None or attempt == _TRIES or self._waited + pause > _LONGEST_WAIT:
                raise error
            self._waited += pause
            self._sleep(pause)


def _is_passing(status: int | None) -> bool:
    return status is None or status >= httpx.codes.INTERNAL_SERVER_ERROR


def _reason(response: httpx.Response) -> str:
    """For a 422 the message is only "Validation Failed", and the cause is among the errors."""
    answer = _json(response)
    errors = found if isinstance(found := _field(answer, "errors"), list) else []
    causes = [one if isinstance(one, str) else _field(one, "message") or _field(one, "field") for one in errors]
    parts = [_field(answer, "message") or response.reason_phrase, *filter(None, causes)]
    return ": ".join(str(part).rstrip(".") for part in parts)


def _limit_pause(response: httpx.Response, reason: str, attempt: int) -> float | None:
    """How long a rate limit asks us to wait. A 403 that is none is a missing permission."""
    headers = response.headers
    if response.status_code not in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS):
        return None
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or "rate limit" in reason.lower():
        return _SECONDARY_LIMIT_WAIT * 2.0**attempt
    return None


def _checked_sha(sha: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", sha):
        raise GitHubError(f"GitHub needs a commit's full sha, not {sha!r}.")
    return sha


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
