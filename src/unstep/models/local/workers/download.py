"""Downloads one file from Hugging Face into a staging folder, and reports its progress."""

import shutil
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from unstep.models.local.workers.link import Link

_SPARE_BYTES = 256 * 1024 * 1024


def _download(link: Link) -> None:
    repo, file, staging = link.order["repo"], link.order["file"], link.order["staging"]
    total = get_hf_file_metadata(hf_hub_url(repo, file), token=False).size or 0
    free = shutil.disk_usage(staging).free
    if free < total + _SPARE_BYTES:
        link.report(needed=total + _SPARE_BYTES, free=free)
        return

    class Bar(tqdm):
        """There may be two, for bytes received and bytes written."""

        done = 0

        def update(self, n: Any = 1) -> None:
            self.done += int(n or 0)
            link.report(done=self.done, total=total)

    link.report(done=0, total=total)
    link.report(path=hf_hub_download(repo, file, local_dir=staging, token=False, tqdm_class=Bar))


def main() -> None:
    link = Link()
    link.end_with_agent(lambda: shutil.rmtree(link.order["staging"], ignore_errors=True))
    try:
        _download(link)
    except Exception as error:  # the hub, httpx and the Xet client each have their own
        status = getattr(getattr(error, "response", None), "status_code", None)
        link.report(error=f"HTTP {status}" if status else str(error).strip() or type(error).__name__)


if __name__ == "__main__":
    main()
