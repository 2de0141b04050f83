"""For `jupyter lab --config`: merely opening a notebook leaves its file as it was.

JupyterLab writes the name and version of your kernel into a notebook, and then saves it by itself.
"""

import json
from pathlib import Path

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager


class KeepingKernelMetadata(AsyncLargeFileManager):
    """A subclass, because Jupyter warns whenever the option `pre_save_hook` is set."""

    async def save(self, model, path=""):
        file = Path(self.root_dir, path.strip("/"))
        if model.get("type") == "notebook" and file.is_file():
            saved, new = json.loads(file.read_bytes())["metadata"], model["content"]["metadata"]
            if "fasttune" in saved:
                new.update({key: saved[key] for key in ("kernelspec", "language_info")})
        return await super().save(model, path)


c.ServerApp.contents_manager_class = KeepingKernelMetadata  # noqa: F821
