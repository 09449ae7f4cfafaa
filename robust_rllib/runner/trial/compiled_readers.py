"""Makes the usual readers of data raise an audit event, since Python does not see compiled code open a file."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

#: The usual functions that take a path and open it in compiled code, by module.
_COMPILED_READERS = {
    "cv2": "imread",
    "h5py": "File.__init__",
    "mujoco": "MjModel.from_xml_path MjSpec.from_file",
    "polars": "read_csv read_ipc read_parquet scan_csv scan_ipc scan_parquet",
    "pyarrow.csv": "open_csv read_csv",
    "pyarrow.feather": "read_feather read_table",
    "pyarrow.parquet": "ParquetFile.__init__ read_table",
    "xarray": "load_dataset open_dataset",
}
COMPILED_READ = "robust_rllib.read"


def _announcing(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def announced(*arguments: Any, **keywords: Any) -> Any:
        source, *rest = [*arguments[position:], *keywords.values(), None]
        writes = any(isinstance(each, str) and each in ("w", "a", "x", "w-") for each in rest)
        for path in source if isinstance(source, list) else [source]:
            sys.audit(*(("open", path, None, os.O_WRONLY) if writes else (COMPILED_READ, path)))
        return function(*arguments, **keywords)

    announced.is_announcing = True  # type: ignore[attr-defined]
    return announced


def watch_compiled_readers() -> None:
    """Those that have been imported by now."""
    for module in _COMPILED_READERS.keys() & sys.modules.keys():
        for name in _COMPILED_READERS[module].split():
            *within, last = name.split(".")
            owner = getattr(sys.modules[module], within[0], None) if within else sys.modules[module]
            if (function := getattr(owner, last, None)) and not hasattr(function, "is_announcing"):
                setattr(owner, last, _announcing(function, position=int(last == "__init__")))
