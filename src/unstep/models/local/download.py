"""The model that Unstep offers to download, and downloading it."""

import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from unstep.core.errors import ModelError
from unstep.core.text import one_line, size
from unstep.models.local.worker import Worker
from unstep.system.folders import make_private, state_folder

_MEMORY_FOR_LARGER = 15 * 1024**3  # what a 16 GB machine reports
_EXPECT = (
    "It is trained to call tools and suits small, well-described tasks. It is far weaker than a hosted model, "
    "and slow without a GPU or Apple silicon. It has not been tested with Unstep."
)


class ModelDownload(NamedTuple):
    """A model file that can be downloaded."""

    title: str
    repo: str
    file: str
    size: int  # bytes; 0 when unknown
    expect: str

    @property
    def path(self) -> Path:
        return state_folder() / "models" / self.repo.replace("/", "--") / self.file


LARGER = ModelDownload("Qwen3.5 9B", "unsloth/Qwen3.5-9B-GGUF", "Qwen3.5-9B-Q4_K_M.gguf", 5_680_522_464, _EXPECT)
SMALLER = ModelDownload("Qwen3.5 4B", "unsloth/Qwen3.5-4B-GGUF", "Qwen3.5-4B-Q4_K_M.gguf", 2_740_937_888, _EXPECT)


def default_download() -> ModelDownload:
    """The larger model if this machine has the memory for it, unless UNSTEP_LOCAL_DOWNLOAD names another."""
    import psutil

    named = os.environ.get("UNSTEP_LOCAL_DOWNLOAD", "").strip()
    if not named:
        return LARGER if psutil.virtual_memory().total >= _MEMORY_FOR_LARGER else SMALLER
    found = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)/((?:\w[\w.+-]*/)*\w[\w.+-]*)", named)
    if not found:
        raise ModelError(
            f"UNSTEP_LOCAL_DOWNLOAD is {one_line(named, 80)}.", hint="Write it as OWNER/REPOSITORY/FILE.gguf."
        )
    return ModelDownload(Path(found[2]).stem, found[1], found[2], 0, "You chose it with UNSTEP_LOCAL_DOWNLOAD.")


def local_name(path: Path) -> str:
    """The model name that stands for a GGUF file from any folder."""
    path = path.absolute()
    return f"local/~/{path.relative_to(Path.home()).as_posix()}" if Path.home() in path.parents else f"local/{path}"


def require_extra() -> None:
    if missing := [name for name in ("xllamacpp", "huggingface_hub") if not importlib.util.find_spec(name)]:
        raise ModelError(
            f"Local models need {' and '.join(missing)}, which this installation lacks.",
            hint="Install Unstep again with its `local` extra, as the README's command does.",
        )


async def download(item: ModelDownload, progress: Callable[[int, int], None]) -> Path:
    """`progress` gets the bytes done and the total. Cancelling leaves nothing behind."""
    require_extra()
    if item.path.is_file():
        return item.path
    try:
        staging = tempfile.mkdtemp(prefix=".partial-", dir=make_private(item.path.parent))
        worker = Worker("download", {"repo": item.repo, "file": item.file, "staging": staging})
        try:
            os.replace(await _follow(worker, item, progress), item.path)
        finally:
            worker.stop()
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise ModelError(
            f"Cannot save the model in {item.path.parent}: {error.strerror}.",
            hint="Set XDG_STATE_HOME to a folder that you can write to.",
        ) from None
    return item.path


async def _follow(worker: Worker, item: ModelDownload, progress: Callable[[int, int], None]) -> str:
    done = 0
    while "done" in (report := await worker.report()):
        done = max(done, report["done"])
        total = report["total"] or item.size
        progress(min(done, total or done), total)
    if "path" in report:
        return str(report["path"])
    if "needed" in report:
        raise ModelError(
            f"{item.title} needs {size(report['needed'])}, and {item.path.parent} has {size(report['free'])} free.",
            hint="Free some space and try again.",
        )
    cause = report.get("error") or "".join(worker.log_tail()[-1:]) or "the download ended early"
    raise ModelError(
        f"Cannot download {item.file} from {item.repo} on Hugging Face: {one_line(cause, 200).rstrip('.')}.",
        hint="Check your network and try again, or get a GGUF file yourself and give --model local/PATH.gguf.",
    )
