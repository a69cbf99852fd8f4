"""Runs a whole ClickHouse server out of a chdb package: serve.py PACKAGE_FOLDER CONFIG_FILE.

The library is a Python extension, so only a Python process can load it.
"""

import ctypes
import os
import sys
from pathlib import Path

# The C++ name of `int mainEntryClickHouseServer(int, char **)`.
ENTRY_POINT = "_Z25mainEntryClickHouseServeriPPc"


def serve(package: Path, config: Path) -> int:
    # A watchdog would fork, and the tests' signals would then miss the server.
    os.environ["CLICKHOUSE_WATCHDOG_ENABLE"] = "0"
    # Without this the server asks a cloud's metadata address where it runs.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.chdir(config.parent)
    [library] = package.glob("chdb/_chdb*.so")
    main = ctypes.CDLL(str(library))[ENTRY_POINT]
    arguments = [b"clickhouse-server", b"--config-file", bytes(config)]
    # The array is one longer, for the null pointer that ends it.
    array = (ctypes.c_char_p * (len(arguments) + 1))(*arguments)
    return int(main(len(arguments), array))


if __name__ == "__main__":
    # Python's own shutdown would wait for the library's threads.
    os._exit(serve(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
