"""`cutline mcp`, through the protocol's own client."""

# ruff: noqa: F811
import asyncio
import base64
import io
import os
import sys

import pytest
from PIL import Image

import cutline as api
from serving.library.searching import Catalogue
from tests.conftest import ROOT
from tests.serving.colours import film
from tests.serving.indexes import index, model, videos  # noqa: F401

mcp = pytest.importorskip("mcp")


def call(server, tool, **arguments):
    async def calling():
        async with mcp.Client(server) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(calling())


@pytest.fixture
def server(videos, index):
    from serving.server.mcp import mcp_server

    cues = (f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\nLine {n} of it.\n" for n in range(8))
    (videos / "red-green.srt").write_text("\n".join(cues))
    api.index(videos, index)
    with Catalogue(index) as catalogue:
        yield mcp_server(catalogue, "1")


def test_a_moment_is_found_and_its_frame_is_shown_at_full_size(server, videos, index):
    film(videos / "white.mp4", 1, size=(1280, 720))
    api.index(videos, index)
    for colour, size, brightest in ("green", None, 1), ("white", (1280, 720), None):
        best = call(server, "search", query=colour).structured_content["moments"][0]
        (shown,) = call(server, "frame", video=best["video"], time=best["time"]).content
        picture = Image.open(io.BytesIO(base64.b64decode(shown.data)))
        pixel = picture.getpixel((5, 5))
        assert best["fits"] and best["caption"] == f"a {colour} wall"
        assert picture.size == size or pixel.index(max(pixel)) == brightest
    found = call(server, "search", query="green", video=2).structured_content["moments"]
    assert [moment["caption"] for moment in found] == ["a blue wall"]


def test_a_transcript_comes_in_pages_with_people_s_edits(server, videos, index, monkeypatch):
    monkeypatch.setattr("serving.server.mcp._CHARACTERS_IN_PAGE", 150)
    with Catalogue(index) as catalogue:
        catalogue.edit(catalogue.tracks(1)["speech"][0].id, "Mine.")
    video = call(server, "videos").structured_content["videos"][0]["video"]
    pages = [call(server, "transcript", video=video, page=n).structured_content for n in (1, 2, 3)]
    said = [cue["text"] for page in pages for cue in page["cues"]]
    assert said == ["Mine.", *(f"Line {n} of it." for n in range(1, 8))] and pages[0]["pages"] == 3
    assert "the last is 3" in call(server, "transcript", video=video, page=4).content[0].text
    scenes = call(server, "outline", video=video).structured_content["cues"]
    assert [cue["text"] for cue in scenes] == ["a red wall", "a green wall"]


def test_no_file_outside_the_index_is_reached(server, videos, tmp_path):
    other = film(tmp_path / "white.mp4")
    for video in (
        other,
        videos / "../white.mp4",
        f"{videos}/red-green.mp4#t=1,2",
        "",
        "\0",
        "9" * 30,
    ):
        result = call(server, "frame", video=str(video), time=0)
        assert result.is_error and "not in the index" in result.content[0].text
    assert "from 0 to 8" in call(server, "frame", video=1, time=9).content[0].text
    (videos / "red-green.mp4").unlink()
    (videos / "red-green.mp4").symlink_to(other)
    assert "moved or changed" in call(server, "frame", video=1, time=0).content[0].text


@pytest.mark.slow
def test_the_command_speaks_on_stdio_and_only_reads(index):
    command = ["-m", "cutline", "mcp", "--index", str(index)]
    launched = mcp.StdioServerParameters(
        command=sys.executable, args=command, cwd=ROOT, env=dict(os.environ)
    )

    async def talk():
        async with mcp.Client(launched) as client:
            frame = await client.call_tool("frame", {"video": 1, "time": 5})
            return (await client.list_tools()).tools, frame

    tools, frame = asyncio.run(talk())
    assert {tool.name for tool in tools} == {"search", "videos", "outline", "transcript", "frame"}
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert frame.content[0].mime_type == "image/jpeg"
