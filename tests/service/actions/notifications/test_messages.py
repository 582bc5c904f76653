import json
import re
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from kernelgauge.diagnosis.diagnosis import Diagnosis
from kernelgauge_service.actions.notifications import slack, webhook
from kernelgauge_service.actions.notifications.digests import Digest, DigestEntry
from kernelgauge_service.verdicts.alerts.listing import Alert
from tests.support.receivers import slack_problem

PIECES = [
    "<!channel>",
    "@here",
    "<@U1>",
    "<https://example.org|x>",
    "`",
    "```",
    "\n",
    "\r",
    "*",
    "&",
    "µ",
    "\U0001f525",
    "a",
]
texts = st.builds(str.__mul__, st.lists(st.sampled_from(PIECES), min_size=1).map("".join), st.sampled_from([1, 90]))


def digest(text, count=1, event="confirmed", why=None, **fields):
    named = dict.fromkeys(("gpu", "branch", "benchmark", "commit", "base_commit", "summary"), text[:512])
    plain = {"id": "1", "kind": "regression", "status": "confirmed", "change": 0.1, "cause": "code", "drift": False}
    alert = Alert.model_construct(**named | plain | {"candidates": ["1", "2"], "recovered_commit": None} | fields)
    return Digest(SimpleNamespace(name="kernels"), text[:512], text, [DigestEntry(event, alert, why)] * count)


def sections(body):
    return [block["text"]["text"] for block in json.loads(body)["blocks"]]


@given(texts, st.sampled_from([1, 15, 200]))
@example("&" * 600, 200)
def test_no_name_pings_formats_or_overflows_in_slack(text, count):
    body = slack.digest_body(
        digest(text, count, why=Diagnosis(outcome="causes", summary=text)), "https://perf.example.org"
    )
    message = json.loads(body)
    assert slack_problem(message) is None
    assert all(block["text"]["verbatim"] for block in message["blocks"])
    for section in (message["text"], *sections(body)):
        unlinked = re.sub(r"<https://perf\.example\.org/[\w%/.~-]+\|(alert|commit)>", "", section)
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", unlinked)
        assert not re.search("[`@µ]", re.sub("`[^`\n]+`", "", unlinked))
    assert (sections(body)[-1] == "And 185 more.") == (count == 200)


@given(texts, st.sampled_from([1, 200]))
def test_a_webhook_stays_small_and_counts_what_it_leaves_out(text, count):
    body = webhook.digest_body(
        digest(text, count, why=Diagnosis(outcome="causes", summary=text)), "https://perf.example.org"
    )
    data = json.loads(body)["data"]
    assert len(body.encode()) < 20_000
    assert len(data["alerts"]) + data["omitted"] == count
    assert all(alert["benchmark"] == text[:512] for alert in data["alerts"])


def test_slack_blames_a_commit_only_as_far_as_is_known():
    def last_line(**fields):
        return sections(slack.digest_body(digest("a", **fields), None))[1].splitlines()[-1]

    assert last_line(candidates=["a"], summary="9% slower") == "`9% slower`"
    assert last_line().startswith("Any commit after `a` may be the cause")
    assert last_line(cause="environment") == "The cause is the environment, not the commit."
    assert last_line(drift=True) == "It built up gradually after `a`."
    assert last_line(recovered_commit="b") == "It has already recovered, at `b`."
    assert last_line(event="recovered") == "It began at `a`."
