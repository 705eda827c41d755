"""Secrets, identities and images in a log stay out of everything that a command prints or writes."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gvss_cli.core.privacy import image_reference, is_private
from tests.cli.every_command import COMMANDS, arguments, build_store, full_log
from tests.logs import suite

FILES = ("--junit", "out.xml", "--summary", "out.md", "--prometheus", "out.prom", "--out", "out")
PRIVATE = {
    "api_key": "HIDDEN{}",
    "owner": "HIDDEN{}",
    "note": "HIDDEN{}@example.com",
    "extra": "sk-live-HIDDEN{}",
}


def with_secrets(records):
    return [
        record
        | {name: value.format(i % 2) for name, value in PRIVATE.items()}
        | {"task_context": {"userName": f"HIDDEN{i % 3}"}, "style": "ab"[i // 2 % 2]}
        | {"image": f"https://ada:HIDDEN@cdn.example/{i}.png?X-Amz-Signature=HIDDEN"}
        for i, record in enumerate(records)
    ]


def written():
    return "".join(
        path.read_text() for path in Path().rglob("*") if path.is_file() and "out" in str(path)[:3]
    )


def test_exploring_shows_no_secret_and_no_identity(gvss):
    gvss.ingest(with_secrets(suite("1", [1] * 120)) + with_secrets(suite("2", [0] * 120)))
    result = gvss("drift-test", "flux@1", "flux@2", "--explore", "--format", "json", *FILES, code=1)
    (found,) = result.json["comparisons"]
    assert {part["name"] for part in found["slices"]} == {"style=a", "style=b"}
    assert found["worst_prompts"][0]["candidate_image"].startswith("https://cdn.example/")
    assert "style=a" in written() and "HIDDEN" not in result.out + result.err + written()
    assert "api_key" in result.json["warnings"][0]["message"]
    assert "owner=HIDDEN0" in gvss("drift-test", "flux@1", "flux@2", "--by", "owner", code=1).out


def test_a_private_value_that_the_sample_lacks_is_not_shown(gvss, monkeypatch):
    monkeypatch.setattr("gvss_cli.evidence.gate.request_fields._SAMPLED_RECORDS", 20)
    monkeypatch.setattr("gvss_cli.evidence.gate.request_fields.is_private", lambda *_: False)
    sources = ["web", "app", "ada@example.com"]
    gvss.ingest([r | {"source": sources[i % 3]} for v in "12" for i, r in enumerate(suite(v, [1] * 120))])
    (found,) = gvss("drift-test", "flux@1", "flux@2", "--explore", "--format", "json").json["comparisons"]
    assert {part["name"] for part in found["slices"]} == {"source=web", "source=app"}


@pytest.mark.slow
def test_no_command_shows_them(gvss):
    models = build_store(Path(), with_secrets(full_log()))
    for line in COMMANDS:
        shown = [gvss(*arguments(line, models), *more) for more in (["--details"], ["--format", "json"])]
        assert not any("HIDDEN" in run.out + run.err for run in shown), line
    kept = [path for path in Path().rglob("*") if path.is_file() and path.suffix != ".parquet"]
    assert [path.name for path in kept if b"HIDDEN" in path.read_bytes()] == ["log.jsonl"]


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "apiKey",
        "x-api-key",
        "openai_token",
        "Authorization",
        "password",
        "user",
        "user_id",
        "userid",
        "username",
        "customer",
        "email",
        "user_email",
        "tenant_id",
        "created_by",
        "client_ip",
        "session",
        "phone_number",
        "name",
        "full_name",
        "task_context.account_name",
    ],
)
def test_private_names(name):
    assert is_private(name, ["a", "b"])


@pytest.mark.parametrize(
    "value",
    [
        *(
            "ada@example.com",
            "sk-proj-abc",
            "AKIA1234567890ABCDEF",
            "Bearer abc.def.ghi",
            "10.0.0.7",
            "2001:db8:0:1::7",
        ),
        *(
            "+44 20 7946 0000",
            "(555) 010-0199",
            "https://a.example/b",
            "123e4567-e89b-12d3-a456-426614174000",
        ),
    ],
)
def test_private_values(value):
    assert is_private("source", ["web", value])


def test_what_describes_a_request_is_not_private():
    names = [
        "style",
        "user_tier",
        "customer_segment",
        "device",
        "client",
        "max_tokens",
        "template_id",
        "style_name",
        "aspect_ratio",
    ]
    values = [
        "1024x1024",
        "16:9",
        "Fine-grained Detail",
        "flux@1.1",
        "2026-03-01",
        "photorealistically",
        "en-GB",
        "sketch",
    ]
    assert not any(is_private(name, values) for name in names)


@pytest.mark.parametrize(
    ("address", "reference"),
    [
        ("runs/old/7.png", "runs/old/7.png"),
        ("runs/take #2?.png", "runs/take #2?.png"),
        ("/files/7.png?token=abc", "/files/7.png"),
        ("https://ada:p@ss@cdn.example/7.png?sig=abc#x", "https://cdn.example/7.png"),
        ("s3://key:secret@images/7.png", "s3://images/7.png"),
        ("data:image/png;base64,AAAA", "data:image/png (26 characters)"),
        ("A" * 5000, f"{'A' * 60}…{'A' * 60}"),
    ],
)
def test_an_image_s_reference(address, reference):
    assert image_reference(address) == reference


@pytest.mark.slow
def test_embedded_images_neither_swell_the_result_nor_exhaust_the_memory(gvss):
    noise, rows = np.random.default_rng(0), []
    for record in suite("1", [1] * 100) + suite("2", [0] * 100):
        Image.fromarray(noise.integers(256, size=(300, 300, 3), dtype="u1")).save(png := io.BytesIO(), "png")
        # Bytes after its end make it as large as 600 pixels square, and far quicker to put on a page.
        png.write(noise.bytes(3 * (600**2 - 300**2)))
        image = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        rows.append(record | {"prompt": f"a cat {record['prompt_id']}", "image": image})
    files = gvss.write(rows[:100]), gvss.write(rows[100:])
    result = gvss.json("drift-test", "--baseline", files[0], "--candidate", files[1], code=1)
    assert len(json.dumps(result)) < 20_000
    for file in files:
        gvss("ingest", file, code=0)
    gvss("compact", code=0)
    gvss("drift-test", "flux@1", "flux@2", "--explore", "--html", "gate.html", code=1)
    assert Path("gate.html").read_text().count("data:image/webp") >= 10
