"""The programs that tests run, beside Python."""

import os
import shutil

import pytest


def program(name):
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
