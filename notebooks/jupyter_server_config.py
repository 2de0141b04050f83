"""For `jupyter lab --config`: merely opening a notebook leaves its file as it was.

JupyterLab writes the name and version of your kernel into a notebook, and then saves it by itself.
"""

import json
from pathlib import Path


def keep_kernel_metadata(model, path, contents_manager):
    file = Path(contents_manager.root_dir, path.strip("/"))
    if model["type"] == "notebook" and file.is_file():
        saved, new = json.loads(file.read_bytes())["metadata"], model["content"]["metadata"]
        if "fasttune" in saved:
            new.update({key: saved[key] for key in ("kernelspec", "language_info")})


c.FileContentsManager.pre_save_hook = keep_kernel_metadata  # noqa: F821
