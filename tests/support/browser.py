"""Stands for the user's browser: it opens an address, and follows where that leads."""

import shlex
import sys
import urllib.request

COMMAND = f"{shlex.quote(sys.executable)} -I {shlex.quote(__file__)} %s"  # for the BROWSER variable

if __name__ == "__main__":
    urllib.request.urlopen(sys.argv[1]).read()
