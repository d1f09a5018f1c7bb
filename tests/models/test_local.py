import asyncio
import hashlib
import importlib.util
import sys

import psutil
import pytest

from tests.models.server import Answer, error
from tests.models.wire import ask
from unstep.core.errors import ModelError
from unstep.models.local.download import LARGER, SMALLER, default_download, download, local_name
from unstep.models.model import open_model

needs_extra = pytest.mark.skipif(not importlib.util.find_spec("xllamacpp"), reason="needs the `local` extra")
ROUTE = "/someone/tiny/resolve/main/tiny.gguf"
WEIGHTS = b"GGUF" + bytes(25 * 1024 * 1024)


@pytest.fixture
def item(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.origin)
    monkeypatch.setenv("UNSTEP_LOCAL_DOWNLOAD", "someone/tiny/tiny.gguf")
    return default_download()


def hosted(content, size, **options):
    headers = {"x-repo-commit": "a" * 40, "etag": hashlib.sha256(content).hexdigest(), "content-length": str(size)}
    return Answer([content], headers=headers, **options)


def workers():
    return [
        child for child in psutil.Process().children() if "unstep.models.local.workers" in " ".join(child.cmdline())
    ]


def test_the_default_download_is_one_of_the_two_and_says_what_to_expect():
    assert default_download() in (LARGER, SMALLER) and "weaker" in default_download().expect


@pytest.mark.parametrize("named", ["tiny.gguf", "a/b/../../c.gguf", "../a/b.gguf"])
def test_a_download_cannot_name_a_place_outside_its_folder(monkeypatch, named):
    monkeypatch.setenv("UNSTEP_LOCAL_DOWNLOAD", named)
    with pytest.raises(ModelError, match="OWNER/REPOSITORY/FILE"):
        default_download()


@needs_extra
async def test_a_download_shows_progress_prints_nothing_and_happens_once(server, item, capfd, tmp_path, monkeypatch):
    (tmp_path / "huggingface_hub.py").write_text("raise SystemExit('imported from the project')")
    monkeypatch.chdir(tmp_path)
    server.routes[ROUTE] = hosted(WEIGHTS, len(WEIGHTS))
    steps = []
    path = await download(item, lambda *step: steps.append(step))
    assert path.read_bytes() == WEIGHTS and list(path.parent.iterdir()) == [path]
    assert steps == sorted(steps) and len(steps) > 2 and steps[-1] == (len(WEIGHTS), len(WEIGHTS))
    assert capfd.readouterr() == ("", "")
    server.seen.clear()
    assert await download(item, print) == path and not server.seen
    assert open_model(local_name(path)).name == local_name(path)


@needs_extra
async def test_a_cancelled_download_leaves_nothing(server, item):
    server.routes[ROUTE] = hosted(WEIGHTS, 2 * len(WEIGHTS), ending="hang")
    task = asyncio.create_task(download(item, lambda done, _: done and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not list(item.path.parent.iterdir()) and not workers()


@needs_extra
@pytest.mark.parametrize(("answer", "said"), [(hosted(b"", 2**60), "Free some space"), (error(404, "no"), "HTTP 404")])
async def test_a_download_that_cannot_work_says_why_before_it_starts(server, item, answer, said):
    server.routes[ROUTE] = answer
    with pytest.raises(ModelError, match=said):
        await download(item, print)
    assert not [seen for seen in server.seen if (seen.method, seen.path) == ("GET", ROUTE)]


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ModelError, match="`local` extra"):
        open_model("local/any.gguf")


@needs_extra
@pytest.mark.parametrize(("name", "said"), [("missing.gguf", "no model file"), ("page.gguf", "not a GGUF file")])
def test_a_file_that_is_no_model_is_refused_at_once(tmp_path, name, said):
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(ModelError, match=said):
        open_model(f"local/{tmp_path / name}")


@needs_extra
async def test_a_damaged_file_is_explained_and_llama_cpp_prints_nothing(tmp_path, monkeypatch, capfd):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF\3\0\0\0llama.context_length\4\0\0\0\0\x10\0\0")
    monkeypatch.chdir(tmp_path)
    model = open_model("local/bad.gguf")
    assert (model.name, await model.context_window()) == (local_name(tmp_path / "bad.gguf"), 4096)
    with pytest.raises(ModelError, match=r"llama\.cpp cannot load bad\.gguf"):
        await model.reply(ask())
    assert capfd.readouterr() == ("", "") and not workers()
