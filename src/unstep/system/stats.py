"""`lstat` and `fstat` whose `st_ctime` is the time of the last change, on every system."""

import os
import sys

if sys.platform == "win32":
    from unstep.system.windows import fstat as fstat
    from unstep.system.windows import lstat as lstat
else:
    fstat, lstat = os.fstat, os.lstat
