"""What a project may be called."""

import re

PROJECT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,99}")
PROJECT_NAME_RULE = "up to 100 letters, digits, '.', '_' and '-', and does not start with '.' or '-'"
