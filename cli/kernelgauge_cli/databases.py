"""Opens the database for a command that works on it directly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from kernelgauge.errors import UserError

if TYPE_CHECKING:
    from kernelgauge_service.storage.database import Database


@contextmanager
def opened(url: str, *, must_exist: bool = True) -> Iterator[Database]:
    from sqlalchemy.exc import DBAPIError

    from kernelgauge_service.storage.database import describe_failure
    from kernelgauge_service.storage.migrate import open_database

    with closing(open_database(url, must_exist=must_exist)) as database:
        try:
            yield database
        except DBAPIError as error:
            raise UserError(f"The database failed: {describe_failure(error)}.") from error
        except OSError as error:
            raise UserError(f"Cannot use {error.filename or 'a file'}: {error.strerror}.") from error
