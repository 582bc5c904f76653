"""Finds each feature's `routes.py` and `tables.py`."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType

from fastapi import APIRouter
from sqlalchemy import MetaData

import kernelgauge_service
from kernelgauge_service.storage.columns import metadata


def all_routers() -> list[APIRouter]:
    return [module.router for module in _import_from_features("routes")]


def all_tables() -> MetaData:
    _import_from_features("tables")
    return metadata


def _import_from_features(module: str) -> list[ModuleType]:
    found = pkgutil.walk_packages(kernelgauge_service.__path__, f"{kernelgauge_service.__name__}.")
    return [importlib.import_module(one.name) for one in found if one.name.endswith(f".{module}")]
