"""Finds each feature's `routes.py` and `tables.py`."""

from __future__ import annotations

import importlib
import importlib.util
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
    features = pkgutil.iter_modules(kernelgauge_service.__path__, f"{kernelgauge_service.__name__}.")
    names = [f"{feature.name}.{module}" for feature in features if feature.ispkg]
    return [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
