import json
import re
import shlex
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelgauge import redaction
from kernelgauge.document.parsing import dump_document, validate_document
from kernelgauge.errors import DocumentError
from kernelgauge.redaction import redact, redact_command, redact_document, redact_name, redacted_tail

PLACES = [
    "bench.py --hf-token {} --num-tokens 16",
    "bench.py --hf_token={} -v",
    "serve --api-key '{}' --key-dim 64",
    "serve --wandb.apiKey {}",
    "psql --password {}",
    "env PGPASSWORD={} AWS_REGION=eu",
    "AWS_SECRET_ACCESS_KEY={} make",
    "sh -c 'GH_PAT={} make'",
    "Command '['false', '--token', '{}']' returned non-zero exit status 1.",
    "login(token='{}', add_to_git_credential=True)",
    'load(use_auth_token="{}")',
    "    os.environ['HF_TOKEN'] = '{}'",
    "environ({{'HOME': '/root', 'OPENAI_API_KEY': '{}'}})",
    '{{"client_secret": "{}", "n": 1}}',
    "client_secret: {}",
    "--url https://u:{}@host/",
    "--url https://{}@host/repo.git",
    "git+https://{}:x-oauth-basic@host/repo.git",
    "redis://:{}@host:6379/0",
    "403 for url: https://host/a?x=1&token={}&y=2",
    "https://host/a?X-Amz-Signature={}&X-Amz-Expires=60",
    "https://host/a?sv=1&sig={}",
    "https://hooks.slack.com/services/{}",
    "curl -H 'Authorization: Bearer {}' host",
    "curl -H 'authorization: token {}' host",
    "Proxy-Authorization: Basic {}",
    "Authorization: {} was refused",
    "{{'Authorization': '{}', 'Accept': '*/*'}}",
    "[(b'authorization', b'Bearer {}')]",
    "Invalid header value b'Bearer {}\\n'",
    "curl -H 'X-Api-Key: {}' -H 'Accept: */*'",
    "curl --header 'PRIVATE-TOKEN: {}' host",
    "curl -u me:{} host",
    "curl -ume:{0} -H X-Api-Key:{0} -H 'X-Auth: Basic {0}'",
    "bench.py --openai-key {0} --jwt {0} --creds {0} --api-keys {0} --token-value {0}",
    "docker login -u me -p {0} host; sshpass -p {0} ssh host",
    "--proxy me:{0}@host:3128 --dsn me:{0}@tcp(host)/db --url wss://{0}@host",
    "https://host/?next=https%3A%2F%2Fu%3A{}%40host",
    "https://conda.invalid/t/{}/channel",
    "--model_args pretrained=m,token={},dtype=half",
    "aws_secret_access_key = {}",
    "Incorrect API key provided: {}. See the manual",
    r'"{{\"token\": \"{0}\", \"Authorization\": \"Basic {0}\"}}"',
    r"send: b'GET / HTTP/1.1\r\nAuthorization: Basic {}\r\nAccept: */*'",
    'headers["Authorization"] = f"token {}"',
    "HTTP_AUTHORIZATION=Api-Key {}",
    'Authorization: Token token="{}"',
    "[(b'x-api-key', b'{}')]",
    "Client(key=SecretStr('{}'))",
    "machine host login me password {}",
    "<Error><SessionToken>{0}</SessionToken><password>{0}</password></Error>",
    "bench.py --vault-secret-id {} -v",
    'get(url, auth=("me", "{0}")); token: str = "{0}"',
]
HARMLESS = [
    "Settings(key=SecretStr('**********')); the login page password field is empty; get(url, cookies={})",
    "bench.py --num-tokens 16 --key-dim 64 --max-token 4096 --token 7 --tokenizer gpt2 --pass backward",
    "bench.py --eos-token '</s>' --pad-token PAD --per-token fp8 --quant per_token --sort-key latency --key k",
    "bench.py --token-file /run/token --use-auth-token --quick --no-auth bench --author me",
    "bench.py --hf-token $HF_TOKEN --cache-key 0123456789abcdef0123 --time-per-output-token 5ms",
    "TOKENIZERS_PARALLELISM=false MAX_TOKENS=123456789 KEY_DIM=128 python -u bench.py",
    "pytest -u test_a.py::test_b; docker run --user 1000:1000 image",
    "bench.py --model-key Llama-3.1-8B-Instruct --config-key M4096_N4096_Fp8 --key-shape 128x4096x32x128x64",
    "bench.py --token 128,256,1k --fuse-token yes --auth none --token-mixer Mamba2BlockV2 --cfg token=16,dim=64",
    "bench.py --attn-pat sliding --pass fwd_bwd_v2 --pw 2 --credentials creds.json --use-auth-token config.yaml",
    "bench.py --image docker://ubuntu:22.04@sha256:1234 --kernel sk-SplitK_gemm_128x128x64_stages3_warps8",
    "latency per token: 12.5ms; unexpected token: ')'; authorization: failed for user; PWD=/home/me2",
    "    token = next_token",
    "KeyError: 'HF_TOKEN'",
    "SyntaxError: unexpected token: foo",
    "usage: bench.py [--hf-token HF_TOKEN]\nerror: argument --hf-token: expected one argument; --token is required",
    "login(token=os.environ['HF_TOKEN'], password=args.password, api_key=api_key, secret=None)",
    "ssh://git@host/repo.git git@host:a/b.git https://host:8000/a@b http://host?by=a@b",
    "The Bearer scheme, or authorization failed",
    "hf_hub_download(key='triton_poi_fused_add_0') at 0x7f3a9c0012345678",
]
SECRETS = st.text(string.ascii_letters + string.digits + "_-", min_size=5, max_size=60).map("S3c{}".format)


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())


@given(SECRETS)
def test_a_secret_goes_from_each_place_and_nothing_else_does(secret):
    for place in PLACES:
        assert redact(place.format(secret)) == place.format("REDACTED")


@pytest.mark.parametrize("text", HARMLESS)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text
    if text.startswith(("bench.py", "TOKENIZERS", "pytest")):
        assert redact_command(shlex.split(text)) == shlex.split(text)


@given(
    st.lists(st.sampled_from([*PLACES, *HARMLESS, "'", '"', "\n", "=", "://", "@"]) | st.text(max_size=5), max_size=4)
)
def test_no_text_around_it_saves_a_secret(parts):
    assert "S3cret99" not in redact(" ".join(re.sub(r"\{0?\}", "S3cret99", part) for part in parts))


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("-H 'Authorization: {}' host", "AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature=0f0f"),
        ("-H 'Authorization: {}' host", 'Digest username="me", response="0f0f"'),
        ("--wandb-key {}", "123e4567-e89b-12d3-a456-426614174000"),
        ("https://host/?key={}&n=1", "Made-Up_k3y-123"),
        ("--pass {0} --pw {0} --pat {0} --key {0} --dsn Server=h;Pwd={0}", "Mad3upZq7"),
        ("--key {0} --pass {0} --secret-2 {0}", "MadeUpSecret123"),
    ],
)
def test_secrets_of_other_forms(place, secret):
    assert redact(place.format(secret)) == place.format("REDACTED")


@pytest.mark.parametrize("password", ["p@ss:w0rd", "a/b+c=="])
def test_a_password_that_was_not_escaped_goes_whole(password):
    assert redact(f"https://u:{password}@host/a b@c") == "https://u:REDACTED@host/a b@c"


@pytest.mark.parametrize("start", ["hf_", "ghp_", "github_pat_", "glpat-", "xoxb-", "sk-", "kg_"])
def test_well_known_tokens_go_wherever_they_stand(start):
    assert redact(f"401 for {start}{'Ab1' * 14}c here") == "401 for REDACTED here"


def test_the_values_of_secret_variables_go_in_any_spelling(monkeypatch, tmp_path):
    secret = 'a "quoted"/\\one'
    harmless = {"TOKENIZERS_PARALLELISM": "parallel", "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path), "MY_TOKEN": "on"}
    hidden = {"WANDB_KEY": "0123456789abcdef0123", "HF_TOKEN_2": "fedcba9876543210fedc", "MY_PASSWORD": f"{secret}\n"}
    for name, value in {**harmless, **hidden, "PIP_INDEX_URL": "http://me:1ndex-pass@host"}.items():
        monkeypatch.setenv(name, value)
    for spelling in (*hidden.values(), repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret, ""), "1ndex-pass"):
        assert redact(f"bad <{spelling.strip()}>") == "bad <REDACTED>"
    assert redact(" ".join(harmless.values())) == " ".join(harmless.values())


def test_a_commands_secrets_go_from_its_words_and_from_what_it_prints():
    words = ["b.py", "--hf-token", "x", "--password", "it's mine", "--api-key=a b c d", "-u", "me:hunter2", "--n", "3"]
    shown = "b.py --hf-token REDACTED --password REDACTED --api-key=REDACTED -u me:REDACTED --n 3"
    assert redact_command(words) == shown.split()
    assert redact("x refused it's mine, a b c d and hunter2") == "x refused REDACTED, REDACTED and REDACTED"


def test_a_secret_may_be_some_words_after_its_name():
    words = "c --proxy-user me:Mad3up1 --header X-Api-Key {} --header Authorization: Bearer {}"
    assert (
        redact_command(words.format("Mad3up2", "Mad3up3").split()) == re.sub(r"Mad3up1|{}", "REDACTED", words).split()
    )


def test_an_address_may_be_the_user():
    assert "Mad3up" not in redact("https://me@corp.invalid:Mad3up@host/")


@pytest.mark.parametrize(
    "variable",
    ["NEXUS_PASS={}", "REPO_PSW={}", "CI_JOB_JWT={}", "HF_TOKEN_READ={}", "INDEX=https://{}@host", "H=Bearer {}"],
)
def test_other_variables_hold_secrets_too(monkeypatch, variable):
    monkeypatch.setenv(*variable.format("Mad3upZq7").split("="))
    assert redact("refused Mad3upZq7") == "refused REDACTED"


def test_a_key_that_names_a_model_renames_no_series(monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "Qwen2.5-7B-Instruct")
    redact_command(["b.py", "--model-key", "Llama-3.1-8B-Instruct"])
    for name in ("Qwen2.5-7B-Instruct", "Llama-3.1-8B-Instruct"):
        assert redact_name(name, "model") == name


def test_the_end_of_a_log_holds_no_half_of_a_secret(tmp_path):
    (tmp_path / "log").write_text("…" * 9000 + "https://u:0123456789abcdefghij@host")
    with (tmp_path / "log").open("rb") as log:
        assert redacted_tail(log, 15) == "u:REDACTED@host"


def test_names_lose_only_what_is_surely_a_secret(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "triton")
    monkeypatch.setenv("HF_TOKEN", "made-up-0123")
    for axis, name in [("", "triton"), ("token", "first_of_batch"), ("key", "0123456789abcdef0123"), ("", "token=cls")]:
        assert redact_name(name, axis) == name
    monkeypatch.setenv("CI_COMMIT_MESSAGE", "Add --token last_of_batch_16")
    assert redact_name("last_of_batch_16") == "last_of_batch_16"
    assert redact_name("Config(hub=made-up-0123, n=1)") == "Config(hub=REDACTED, n=1)"
    assert redact_name("An0ther-one", "api_key") == "REDACTED"


def document_with(*urls):
    results = [{"benchmark": "b", "params": {"url": url}, "status": "error", "message": f"At {url}"} for url in urls]
    origin = {"command": "capture", "sources": {"b": f"b.py {urls[0]}"}, "ci_url": urls[0]}
    fields = {"commit": {"sha": "a"}, "device": {"name": "g"}, "environment": {"index": urls[0]}, "origin": origin}
    return validate_document({"schema": 1, "id": "1", "results": results, **fields})


def test_a_document_is_the_same_whatever_the_secret():
    cleaned = dump_document(redact_document(document_with("https://u:one@host")))
    assert cleaned == dump_document(document_with("https://u:REDACTED@host"))


def test_cells_that_differ_only_in_a_secret_are_refused():
    with pytest.raises(DocumentError, match="differ only in a secret"):
        redact_document(document_with("https://u:one@host", "https://u:two@host"))


def test_every_value_of_a_flag_that_takes_several_goes():
    words = ["serve", "--api-key", "Zk3vQ8mN2pX7rT4w", "b7Yq2LmW9sK4dF1h", "Llama-3.1-8B-Instruct"]
    assert redact_command(words) == ["serve", "--api-key", "REDACTED", "REDACTED", "Llama-3.1-8B-Instruct"]


def test_every_cookie_of_a_request_goes():
    assert (
        redact("get(url, cookies={'id': 'a1', 'session': 'b2'}, timeout=5)")
        == "get(url, cookies={REDACTED}, timeout=5)"
    )
