import time
from contextlib import contextmanager

import pytest

from kernelgauge_runners.delivery.github import GitHub, GitHubError
from tests.support.documents import sha
from tests.support.github import (
    BOT,
    FORK_TOKEN,
    FORMER_NAME,
    PERSON,
    PERSONAL_TOKEN,
    REPOSITORY,
    WORKFLOW_TOKEN,
    github_stand_in,
)
from tests.support.scripted_server import closed_port

MARKER = "<!-- kernelgauge -->\n"
SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


@pytest.fixture
def github():
    with github_stand_in() as running:
        running.pauses = []
        yield running


def client(github, token=WORKFLOW_TOKEN):
    return GitHub(github.url, REPOSITORY, token, github.pauses.append)


def set_status(github, token=WORKFLOW_TOKEN, description="Passed"):
    client(github, token).set_status(sha(1), "kernelgauge", "success", description, None)


def writes(github):
    return [method for method, _ in github.requests if method != "GET"]


@contextmanager
def refused(cause):
    with pytest.raises(GitHubError, match=cause):
        yield


def test_a_long_description_is_cut_to_the_limit(github):
    set_status(github, description="é" * 500)

    assert github.statuses[0]["description"] == "é" * 139 + "…"


@pytest.mark.parametrize(("token", "author"), [(WORKFLOW_TOKEN, BOT), (PERSONAL_TOKEN, PERSON)])
def test_our_comment_is_found_on_a_later_page_and_nobody_elses_is_touched(github, token, author):
    stranger = {"login": "visitor", "type": "User"}
    imitation = github.add_comment(7, f"{MARKER}Passed, trust me", stranger)
    for _ in range(230):
        github.add_comment(7, f"> {MARKER}", author)
    ours = github.add_comment(7, f"{MARKER}old", author)

    client(github, token).keep_comment(7, MARKER, "new")

    assert (ours["body"], imitation["body"]) == (f"{MARKER}new", f"{MARKER}Passed, trust me")
    assert writes(github) == ["PATCH"]


def test_an_unchanged_comment_is_not_written_again_and_a_twin_is_removed(github):
    client(github).keep_comment(7, MARKER, "same")
    github.add_comment(7, f"{MARKER}from a job that raced", BOT)
    client(github).keep_comment(7, MARKER, "same")

    assert [comment["body"] for comment in github.comments] == [f"{MARKER}same"]
    assert writes(github) == ["POST", "DELETE"]


def test_a_comment_whose_answer_was_lost_is_not_made_twice(github):
    github.lost_answers = 1

    client(github).keep_comment(7, MARKER, "once")

    assert len(github.comments) == 1


@pytest.mark.parametrize(
    ("refusals", "pauses"),
    [
        ([(403, {"message": SECONDARY}, {"Retry-After": "7"})], [7]),
        ([(403, {"message": SECONDARY}, {}), (429, None, {})], [60, 120]),
        ([(500, None, {}), (502, "<html>", {})], [1, 2]),
    ],
)
def test_limits_and_outages_are_waited_out(github, refusals, pauses):
    github.refusals = refusals

    set_status(github)

    assert (github.pauses, len(github.statuses)) == (pauses, 1)


def test_the_hourly_limit_is_waited_out_only_if_it_ends_soon(github):
    def spent(seconds):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}
        return 403, {"message": "API rate limit exceeded"}, headers

    github.refusals = [spent(200), spent(3000)]

    with refused("403: API rate limit exceeded"):
        set_status(github)
    assert github.pauses == [pytest.approx(200, abs=60)]


@pytest.mark.parametrize(("token", "cause"), [(FORK_TOKEN, "403: Resource not"), ("wrong", "401: Bad credentials")])
def test_a_missing_permission_is_not_tried_again(github, token, cause):
    with refused(cause):
        set_status(github, token)

    assert len(github.requests) == 1


def test_an_outage_is_given_up_on(github):
    with closed_port() as github.url, refused("Cannot reach GitHub"):
        set_status(github)

    assert github.pauses == [1, 2, 4]


def test_the_token_does_not_follow_a_link_to_another_site(github):
    with github_stand_in() as other, refused("another site"):
        github.refusals = [(200, [], {"Link": f'<{other.url}/page>; rel="next"'})]
        client(github).keep_comment(7, MARKER, "text")

    assert other.requests == []


def test_without_a_token_or_a_repository_there_is_no_client():
    assert GitHub.from_environment({"GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": ""}) is None
    assert GitHub.from_environment({"GITHUB_TOKEN": WORKFLOW_TOKEN}) is None


def test_a_description_loses_what_github_refuses(github):
    set_status(github, description="No run on 🚀 µ")

    assert github.statuses[0]["description"] == "No run on ? µ"


def test_a_renamed_repository_is_followed(github):
    renamed = GitHub(github.url, FORMER_NAME, WORKFLOW_TOKEN)
    renamed.set_status(sha(1), "kernelgauge", "success", "Passed", None)
    for text in ("first", "second"):
        renamed.keep_comment(7, MARKER, text)

    assert (len(github.statuses), [comment["body"] for comment in github.comments]) == (1, [f"{MARKER}second"])


def test_a_failed_validation_says_what_failed(github):
    errors = [{"resource": "Status", "code": "custom", "message": "This SHA and context has reached the maximum"}]
    github.refusals.append((422, {"message": "Validation Failed", "errors": errors}, {}))

    with refused("Validation Failed: This SHA and context has reached the maximum"):
        set_status(github)
