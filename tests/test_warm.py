import subprocess
import sys
from pathlib import Path

import pytest

from seedbed.bundle import python_command


@pytest.mark.skipif(sys.platform != "linux", reason="commands are forked only on Linux")
def test_the_tests_own_commands_are_forks():
    """Without their server they would still pass, and take twice as long."""
    Path("script.py").write_text("import sys; print('seedbed.cli.main' in sys.modules)")
    assert subprocess.check_output(python_command(["script.py"]), text=True) == "True\n"
